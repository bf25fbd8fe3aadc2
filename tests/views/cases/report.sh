# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

crash() {
  record "$1" -- "$programs/crashes" "${@:2}"
  view report
}

case_unloaded_plugin() {
  record 139 -- "$build/examples/crash/host"
  mv err printed_by_record
  view report
  expect_same "$(<out)" "$(sed -n '/^SIGSEGV/,$p' printed_by_record | grep -v '^btstrace: ')"
  expect_same "SIGSEGV in thread N: jumped to unmapped ADDRESS
that was on_event in plugin.so (plugin.c:N), unloaded by main (host.c:N)

0 jump* fire host.c:N -> on_event [unloaded]
1 jump on_timer host.c:N -> fire (tail call)
2 call main host.c:N -> on_timer
3 ret hash host.c:N -> main (host.c:N)
4 loop hash host.c:N x 4096" \
    "$(head -n 8 out | sed -E 's/(thread |\.c:)[0-9]+/\1N/g; s/0x[0-9a-f]+/ADDRESS/; s/ +/ /g; s/^ //')"
  expect "by main \(host.c:$(grep -n 'dlclose(' "$here/../../examples/crash/host.c" | cut -d: -f1)\)"
  expect '#1 +on_timer|#2 +on_timer'
}

case_unloaded_by_another_thread() {
  local user
  for user in main later-thread signal return; do
    crash 139 unloaded "$user" "$programs/first.so"
    expect "first_work in first.so .*unloaded by unload \($(at crashes.c unload)\) in thread [0-9]+"
  done
}

case_unloaded_before_the_history() {
  record 139 --last 100 -- "$build/examples/crash/host"
  view report
  expect 'that was on_event in plugin.so .*unloaded before the history begins'
  expect 'loop +hash .* x 9[0-9] or more'
  expect '#3 +main'
}

smashed() {
  echo "parse_name \($(at crashes.c 'smashed return')\) returned to $1;" \
    "its caller was dispatch \($(at crashes.c 'smashed call')\)"
}

case_smashed_return() {
  crash 139 smash
  expect '^SIGSEGV in thread [0-9]+: returned to unmapped 0x4141414141$'
  expect "$(smashed 0x4141414141)"
  expect '#1 +parse_name'
}

case_non_canonical_return() {
  crash 139 non-canonical
  expect 'returned to non-canonical 0x4141414141414141$'
  expect "$(smashed 0x4141414141414141)"
}

case_return_into_other_code() {
  crash 139 hijack
  expect "in hijacked \($(at crashes.c hijacked)\)"
  expect "before that, $(smashed 'hijacked .*')"
  expect '#0 +hijacked .*reached by a return'
  expect '#2 +dispatch'
}

case_stack_protector() {
  crash 134 protector
  expect "overflow .* found its stack frame overwritten; its caller was main \($(at crashes.c 'protected call')\)"
}

case_null_call() {
  crash 139 null-call
  expect "notify \($(at crashes.c callback)\) called through a NULL pointer"
}

case_null_store_in_inlined_code() {
  crash 139 null-store
  expect "access to 0x0, through a NULL pointer, in store \($(at crashes.c store)\)"
  expect "#0 +store +$(at crashes.c store) +\(inlined\)"
  expect "#1 +update +$(at crashes.c update)"
  refute 'before that'
}

case_stack_overflow() {
  ulimit -s 1024
  crash 139 recursion
  expect 'stack overflow in recurse'
  expect '#[01] +recurse .* x 2[0-9][0-9]$'
  crash 139 recursion raise
  expect 'stack overflow in recurse'
}

case_overrun_past_the_top_of_the_stack() {
  crash 139 overrun
  expect 'access to .* in overflow'
}

case_assertion() {
  crash 134 assert
  expect '^SIGABRT in thread [0-9]+: the program aborted'
  expect "an assertion failed in main \($(at crashes.c assert)\)"
}

case_uncaught_exception() {
  record 134 -- "$programs/control_flow" uncaught
  view report
  expect 'thrower \(control_flow.cpp:[0-9]+\) threw an exception that nothing caught'
  record 134 -- "$programs/control_flow" rethrown
  view report
  expect 'rethrower(.cold)? \(control_flow.cpp:[0-9]+\) threw an exception that nothing caught'
}

case_division_by_zero() {
  crash 136 division
  expect "^SIGFPE .*: division by zero or overflow in main \($(at crashes.c division)\)"
}

case_fault_inside_the_c_library() {
  crash 139 null-string
  expect "main \($(at crashes.c 'null string')\) called strlen"
}

case_crash_behind_a_handler() {
  crash 134 null-call abort
  expect "on_crash \($(at crashes.c handler)\) called abort"
  expect '^SIGSEGV in thread [0-9]+: called NULL'
  expect '^  ended in .*abort < on_crash \(SIGSEGV handler\)$'
  expect '#1 +notify'
}

case_crash_behind_any_handler() {
  local handler
  for handler in abort:134 return:139 raise:139 exit:11; do
    crash "${handler#*:}" null-call "${handler%:*}"
    expect "notify \($(at crashes.c callback)\) called through a NULL pointer"
    crash "${handler#*:}" non-canonical "${handler%:*}"
    expect "$(smashed 0x4141414141414141)"
    crash "${handler#*:}" null-store "${handler%:*}"
    expect "through a NULL pointer, in store \($(at crashes.c store)\)"
  done
}

case_exit_from_a_later_thread() {
  crash 3 exit
  expect "#[0-9]+ +exit_from_thread +$(at crashes.c exit)"
}

case_record_reports_a_kill() {
  record 137 -- "$programs/crashes" kill
  expect "#[0-9]+ +main +$(at crashes.c kill)" err
}

case_clean_exit() {
  crash 0 none
  expect '^process [0-9]+ .* exited with status 0$'
}

case_snapshot_of_a_hang() {
  touch err
  "$build/bin/btstrace" record --source "$source_name" -o final -- "$programs/crashes" hang 2>err &
  local recorder=$! snapshot=''
  for _ in {1..600}; do
    snapshot=$(sed -n 's/.*snapshot.* \(final[^ ]*\).*/\1/p' err)
    [[ -z $snapshot ]] || break
    sleep 0.1
  done
  cp "$snapshot" trace || true
  kill "$recorder"
  wait "$recorder" || true
  view report
  expect 'still running at this snapshot'
  expect "loop +spin +$(at crashes.c spin) +x [0-9]+"
  expect_same 2 "$(grep -c 'was last seen in' out)"
}

# cause JQ_FILTER: what the filter makes of the cause in the JSON report, on one line.
cause() {
  btstrace report --format json "${@:2}" trace | jq -cr ".cause | $1"
}

case_json() {
  record 139 -- "$build/examples/crash/host"
  expect_same '["unloaded_code",true,"SIGSEGV","unmapped"]' \
    "$(cause '[.kind, .crash, .signal_name, .address_state]')"
  expect_same '{"culprit":"fire","position":null,"bad_branch":"fire","unloaded_code":"on_event","unloader":"main"}' \
    "$(cause '.places | map({(.role): .function}) | add')"
  # A sequence number leads to the record that is the evidence.
  local sequence
  sequence=$(cause '.places[] | select(.role == "bad_branch").seq')
  view show --format jsonl
  expect_same fire "$(jq -r "select(.type == \"branch\" and .seq == $sequence).from_symbol" out)"
  view report --format json
  expect_same '[11,["fire","on_timer","main"]]' \
    "$(jq -c '[.signal, [.threads[0].stack[1:4][].function]]' out)"
}

case_kinds_of_cause() {
  local row status kind way
  for row in 139:bad_return:smash 139:bad_return:non-canonical 139:null_call:null-call \
    139:null_access:null-store 134:assertion:assert 134:stack_protector:protector \
    136:division_error:division 137:signal:kill 3:exit:exit 0:none:none; do
    IFS=: read -r status kind way <<<"$row"
    record "$status" -- "$programs/crashes" "$way"
    expect_same "$kind" "$(cause .kind)"
  done
}

case_example_asks_why_a_thread_stopped() {
  timeout 60 "$build/bin/why" "$build/examples/crash/host" >out
  expect_same 'unloaded_code
  culprit: fire
  bad_branch: fire
  unloaded_code: on_event
  unloader: main' "$(sed -n '/^unloaded_code/,$p' out)"
}
