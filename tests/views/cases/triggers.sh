# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

project=$here/../..

# report_on NUMBER [OPTION...]: of that snapshot, into ./out.
report_on() {
  btstrace report "${@:2}" "trace.$1.bts" >out 2>err || fail "report failed" "$(cat out err)"
}

# expect_trigger FILTER: it holds for the trigger of the first snapshot.
expect_trigger() {
  report_on 1 --format json
  jq -e ".trigger | $1" out >/dev/null || fail "not true of the trigger: $1" "$(jq .trigger out)"
}

case_report_opens_with_the_trigger() {
  cc -O1 -g "$project/examples/recipes/slow.c" -o slow
  record 0 --snapshot-at handle_request --slower-than 70ms -- ./slow
  report_on 1
  expect_early '^Snapshot 1: handle_request took [0-9.]+ m?s, more than 70.0 ms, in thread'
  expect '^Where the time went, of [0-9]'
  expect ' 1 +ask_database$'
  expect_trigger '.kind == "slow_call" and .function == "handle_request" and .limit_ns == 7e7 and
    .duration_ns >= 79e6 and .time.whole and .time.system_calls[0].name == "clock_nanosleep" and
    (.duration_ns - .time.duration_ns | fabs) < .duration_ns / 2'

  record 0 --last 20 --snapshot-at handle_request --slower-than 70ms -- ./slow
  report_on 1
  expect 'no longer in the ring'

  record 0 --snapshot-at ask_database -- ./slow
  report_on 1
  expect_early '^Snapshot 1: ask_database was called in thread'
  expect '#1 +look_up'
  expect_trigger '.kind == "call" and .location == "ask_database" and (has("time") | not)'
  view report --format json
  jq -e 'has("trigger") | not' out >/dev/null || fail "the last trace has a trigger"
}

case_goroutines_that_move() {
  GOCACHE=$PWD/cache GOFLAGS='' go build -o handlers "$here/programs/handlers.go"
  record 0 --snapshot-at main.handle --slower-than 250ms -- ./handlers
  expect_trigger '.function == "main.handle" and .duration_ns >= 495e6'
  [[ ! -e trace.2.bts ]] || fail "a fast call has fired"
  # A function that grows its stack goes back to its entry.
  record 0 --snapshot-at main.once -- ./handlers
  [[ -e trace.1.bts && ! -e trace.2.bts ]] || fail "not one snapshot for one call"
}

case_requests_from_any_build() {
  cat >ask.c <<'END'
#include <bts/snapshot.h>
#ifdef __cplusplus
inline
#endif
__attribute__((noinline)) void check(void) { bts_snapshot("bad\033[2J sum"); }
int main(void) { check(); return 0; }
END
  printf '#define main other\n#include "ask.c"\n' >other.c
  local compile=(-Wall -Wextra -Wpedantic -Werror -I "$project/libbts/include" -o ask) way
  for way in 'cc -std=c89' 'cc -O2 -m32 -static' 'cc -O2 -flto -s -fuse-ld=gold' \
    'c++ -O2 -g -ffunction-sections -Wl,--gc-sections -xc++ other.c'; do
    rm -f trace.*
    $way "${compile[@]}" ask.c
    if [[ $way == *-m32* ]]; then source_name=auto record 0 -- ./ask; else record 0 -- ./ask; fi
    expect_trigger '.kind == "request" and .reason == "bad\u001b[2J sum"'
    [[ ! -e trace.2.bts ]] || fail "two snapshots from: $way"
  done
  report_on 1
  expect_early '^Snapshot 1: check \(ask.c:5\) asked for it in thread .*: bad\\x1b\[2J sum$'

  # Nobody else sees anything of it.
  sed 's/check(); //' ask.c >silent.c
  cc "${compile[@]}" -static ask.c && strace -qq -e trace=all -o asking ./ask
  cc "${compile[@]}" -static silent.c && strace -qq -e trace=all -o silent ./ask
  expect_same "$(cut -d '(' -f 1 silent)" "$(cut -d '(' -f 1 asking)"
  cc "${compile[@]}" ask.c
  timeout 300 gdb -nx -batch -ex run ./ask >out 2>&1 </dev/null
  expect 'exited normally'
}
