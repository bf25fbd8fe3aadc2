#!/bin/bash
# SPDX-License-Identifier: MIT
# Exports a run of subject.c in every format, and reads each with the tool that it is meant for.
# Usage: export_test.sh TOOL SUBJECT
set -euo pipefail
export LC_ALL=C
# BOLT acts by the name that it is called by, which the links in /usr/bin spoil.
PATH=/usr/lib/llvm-19/bin:$PATH

tool=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
cp "$2" subject

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# has FILE PATTERN...
has() {
  local pattern
  for pattern in "${@:2}"; do
    grep -aqE -- "$pattern" "$1" || { head -n 60 "$1"; fail "no /$pattern/ in $1"; }
  done
}

# refused PATTERN EXPORT-ARGUMENT...
refused() {
  if "$tool" export "${@:2}" >output 2>said; then fail "export ${*:2} succeeded"; fi
  has said "$1"
  [[ ! -s output ]] || fail "export ${*:2} wrote something"
}

check_bolt() {
  perf2bolt --pa -p bolt -o fdata subject >said 2>&1
  has said 'mismatching disassembled function contents: 0 ' 'unknown regions: 0 '
  has fdata '1 work [0-9a-f]+ 1 rare 0 0 100$' '1 work [0-9a-f]+ 1 often 0 0 900$' '1 at_exit 0 0 1$'
  llvm-bolt subject -o optimised -data=fdata -reorder-blocks=ext-tsp -reorder-functions=cdsort >said 2>&1
  has said ' [1-9][0-9]* out of [0-9]+ functions in the binary .* have non-empty execution profile'
  [[ $(./optimised) == 500500 ]] || fail "the optimised program does not work"
}

check_sample_profiles() {
  create_gcov --profiler=text --profile=autofdo --binary=subject --gcov=gcov -gcov_version=2
  dump_gcov -gcov_version=2 gcov >said
  has said '^often total:[0-9]+ head:900$' ': 100  rare:100$' ': 1000  leaf:1000$'
  llvm-profgen --binary=subject --unsymbolized-profile=llvm-profgen --format=text --output=samples
  has samples '^often:[0-9]+:900$' ': 100 rare:100$' '^at_exit:[0-9]+:1$'
}

# Prints the two costs of each function, without thousands separators or percentages.
annotate() {
  callgrind_annotate --auto=no --threshold=100 "$@" callgrind 2>complaints |
    sed -E 's/\( *[0-9.]+%\)//g; s/,//g; s/ +/ /g; s/^ //'
  [[ ! -s complaints ]] || fail "callgrind_annotate: $(head -n 3 complaints)"
}

check_callgrind() {
  annotate >own
  annotate --inclusive=yes >inclusive
  annotate --tree=caller >callers
  has own "^[0-9]+ $branches PROGRAM TOTALS" '^3000 1000 .*:leaf '
  has callers '^3000 1000 < .*subject.c:work \(1000x\)'
  local sum
  sum=$(awk '/:(work|leaf|rare|often) \[/ { i += $1; b += $2 } END { print i, b }' own)
  has inclusive "^$sum .*subject.c:work "
}

check_drcov() {
  local id blocks base function address offset size module
  has drcov '^DRCOV VERSION: 2$' '^Module Table: version 2, count 3$'
  id=$(grep -a "$work/subject" drcov | cut -d, -f1)
  blocks=$(grep -a '^BB Table:' drcov | cut -d' ' -f3)
  (($(head -n 8 drcov | wc -c) + 8 * blocks == $(wc -c <drcov))) || fail "drcov's size is wrong"
  base=$(readelf -lW subject | awk '$1 == "LOAD" && !seen++ { print $3 }')
  tail -c $((8 * blocks)) drcov | od -An -v -tu2 -w8 | awk '{ print $1 + 65536 * $2, $3, $4 }' >blocks
  for function in leaf never; do
    address=0x$(nm subject | awk -v name=$function '$3 == name { print $1 }')
    while read -r offset size module; do
      if ((module == id && offset <= address - base && address - base < offset + size)); then
        echo "$function $size"
      fi
    done <blocks
  done >covered
  [[ $(<covered) == 'leaf 5' ]] || fail "drcov covers: $(<covered)"
}

check_stacks() {
  has folded ';main;work;leaf 1000$' ';main;work;rare 100$' ';main;raise.*;on_signal 1$'
  [[ $(awk '{ sum += $NF } END { print sum }' folded) == "$branches" ]] || fail "folded loses branches"
  jq -e '[.traceEvents[] | select(.ph == "B" or .ph == "E")] as $slices
    | ([foreach $slices[] as $e (0; if $e.ph == "B" then . + 1 else . - 1 end)] | min == 0 and last == 0)
      and ([$slices[].ts] | . == sort)
      and ([$slices[] | select(.name == "leaf")] | length == 1000)
      and ([$slices[] | select(.args.end == "unwound")] | length >= 4)
      and any(.traceEvents[]; .name == "SIGUSR1")
      and (.otherData.clock | test("synthetic"))' perfetto >/dev/null || fail "the slices are wrong"
}

check_choice_of_binary() {
  "$tool" export trace --format bolt --binary libc.so.6 >library
  has library "^F "
  if cmp -s library bolt; then fail "--binary chose no library"; fi
  "$tool" record -q --all -o wrapped -- env ./subject >/dev/null
  "$tool" export wrapped --format bolt 2>/dev/null | cmp - bolt

  cp subject renamed
  "$tool" record -q --all -o twice -- sh -c './subject; ./renamed' >/dev/null
  "$tool" export twice --format bolt --binary subject >doubled
  has doubled ' 1800( |$)'
  "$tool" profile twice --top 0 >said
  has said ' 1800 +subject.c:[0-9]+ +often'

  refused 'no code of /bin/sh ran; the trace has branches in .*subject' trace --format bolt --binary /bin/sh
  mkdir moved
  mv subject moved/
  "$tool" export trace --format bolt --binary moved/subject 2>/dev/null | cmp - bolt
  "$tool" export trace --format bolt --binary renamed 2>/dev/null | cmp - bolt
  refused 'subject is missing or has changed' trace --format autofdo -o autofdo
  [[ -s autofdo ]] || fail "a failed export destroyed the older one"
  cp /bin/true subject
  refused 'subject is not the build that was traced' trace --format bolt --binary subject
  mv moved/subject .
}

check_refusals() {
  refused "'pprof' is not one of perfetto," trace --format pprof
  refused 'trace is an input' trace --format folded -o ./trace
  refused '/dev/full: No space left' trace --format folded -o /dev/full
  refused 'subject is not a trace file' subject --format folded
  refused 'no thread 1' trace --format folded --thread 1
  "$tool" record -q --last 100 -o short -- ./subject >/dev/null
  "$tool" export short --format folded >output 2>said
  has said 'covers only the end of the run'
}

check_odd_names() {
  local program=$'a "b";\n\e[31m\xff' format
  objcopy --redefine-sym $'leaf=(1) l;e"a\nf\e\xff' subject "$program"
  "$tool" record -q --all -o odd -- "./$program" >/dev/null
  for format in perfetto folded callgrind; do
    "$tool" export odd --format $format -o $format
    if grep -aq '[^ -~]' $format; then fail "$format holds raw bytes"; fi
  done
  jq -r '.traceEvents[].name' perfetto >said
  has said '^\(1\) l;e"a$'
  has folded ';work;\(1\) l:e"a\\x0af\\x1b\\xff 1000$'
  annotate >own
  has own '^3000 1000 .*:\(1\) l;e"a'
}

"$tool" record -q --all -o trace -- ./subject >/dev/null
branches=$("$tool" show trace --format jsonl | grep -c '"type":"branch"')
for format in perfetto folded callgrind drcov bolt autofdo llvm-profgen; do
  "$tool" export trace --format $format -o $format
done
for check in bolt sample_profiles callgrind drcov stacks choice_of_binary refusals odd_names; do
  "check_$check"
  echo "$check: passed"
done
