#!/bin/bash
# SPDX-License-Identifier: MIT
# Real programs give the same output and exit status under `translate`, and their traces verify.
# usage: real_programs.sh BTSTRACE WORKLOADS SERVER
set -euo pipefail

btstrace=$1
server=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$2"/. "$scratch"
cd "$scratch"
export PYTHONHASHSEED=0 LC_ALL=C HOME=$scratch GOCACHE=$scratch/go-cache
./make_inputs.py

failures=0
# The command line is run twice, each time in a shell of its own.
compare() {
  local name=$1 line=$2 native=0 traced=0
  bash -c "$line" >native.out </dev/null || native=$?
  "$btstrace" record --source translate -o trace.bts -- bash -c "$line" >traced.out </dev/null \
    2>record.err || traced=$?
  if ((native == ${3:-0} && traced == native)) && cmp native.out traced.out &&
    "$btstrace" verify trace.bts >verify.out && [[ $(<verify.out) == ok:* && $(<verify.out) != *gap* ]]; then
    echo "ok $name"
  else
    echo "FAILED $name: exit status $native untraced, $traced traced"
    cat record.err verify.out
    failures=$((failures + 1))
  fi
}

while IFS=$'\t' read -r name line; do
  [[ $name == '#'* ]] || compare "$name" "$line"
done <commands.tsv

compare pipeline 'seq 20000 | sort -r | tee >(wc -l >/dev/null) | head -n 3 | tr 9 x; exit 3' 3

mkdir project
cat >project/Makefile <<'END'
all: one.o two.o
	$(CC) -o program $^
END
echo 'int two(void); int main(void) { return two(); }' >project/one.c
echo 'int two(void) { return 2; }' >project/two.c
compare make 'make -s -B -j2 -C project && project/program' 2

cat >hello.cpp <<'END'
#include <vector>
int total(const std::vector<int>& all) { int sum = 0; for (int one : all) sum += one; return sum; }
END
compare g++ 'g++ -O2 -S -o - hello.cpp'

compare git 'rm -rf repository && git init -q -b main repository && cd repository &&
  cp ../medium.c ../work.* . && git add . &&
  GIT_AUTHOR_DATE=@1000000000 GIT_COMMITTER_DATE=@1000000000 \
    git -c user.name=test -c user.email=test@example.invalid commit -qm first &&
  git gc -q && git log --stat && git grep -c for'

cat >hot.js <<'END'
const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);
let sum = 0;
for (let i = 0; i < 300000; i++) sum += [i, i % 7 ? 'a' : 1.5].length + /b+c/.test('abbc' + i);
// The status has bit 4 set once the optimising compiler has replaced the function.
for (let i = 0; i < 5000 && !(%GetOptimizationStatus(fib) & 16); i++) fib(18);
setTimeout(() => console.log(fib(27), sum), 10);
if (!(%GetOptimizationStatus(fib) & 16)) process.exitCode = 1;
END
compare node 'node --allow-natives-syntax hot.js'

cat >busy.go <<'END'
package main

import "fmt"

// Busy goroutines are preempted by signals, and a nil dereference becomes a panic.
func main() {
	sums := make(chan int)
	for worker := 1; worker <= 8; worker++ {
		go func(step int) {
			table := map[int][]int{}
			defer func() { recover(); sums <- len(table) }()
			for i := 0; i < 300000; i++ {
				table[i*step%5003] = make([]int, 16)
			}
			var nothing *int
			*nothing = 1
		}(worker)
	}
	total := 0
	for worker := 0; worker < 8; worker++ {
		total += <-sums
	}
	fmt.Println(total)
}
END
go build -o busy busy.go
compare go ./busy

compare server "$(printf %q "$server")"

((failures == 0))
