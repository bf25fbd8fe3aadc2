# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

# wait_for FILE
wait_for() {
  local tries=0
  until [[ -e $1 ]]; do
    ((++tries < 6000)) || fail "$1 never came" "$(cat said)"
    sleep 0.02
  done
}

# Kills the process and its children, and waits for the jobs of this shell.
end_hung() {
  pkill -KILL -P "$1" || true
  kill -KILL "$1"
  wait || true
}

# snapshot_of_hang CMD...: leaves ./trace from when it slept, ./killed from its end, and what
# the recorder said in ./said.
snapshot_of_hang() {
  rm -f asleep trace killed
  "$build/bin/btstrace" record -q --source "$source_name" -o killed -- "$@" >out 2>said &
  local recorder=$!
  wait_for asleep
  kill -USR1 "$recorder"
  wait_for killed
  cp killed trace
  end_hung "$(btstrace report --format json trace | jq .pid)"
}

# attach_to_hang CMD...: leaves ./trace.
attach_to_hang() {
  rm -f asleep
  "$@" 2>said &
  local program=$!
  wait_for asleep
  btstrace record -q --source "$source_name" --duration 50ms -o trace -p "$program" 2>err ||
    { end_hung "$program" && fail "could not attach" "$(<err)"; }
  end_hung "$program" 2>/dev/null
}

# expect_json FILTER: it holds for the report on ./trace.
expect_json() {
  view report --format json
  jq -e "$1" out >/dev/null || fail "not true of the report: $1" "$(btstrace report --last 0 trace)"
}

# expect_deadlock_of_globals SUFFIX: that follows where each lock was taken.
expect_deadlock_of_globals() {
  view report
  expect_early '^A deadlock of 2 threads'
  expect "in deposit \\($(at hangs.cpp deposit_waits)\\), has waited .*for mutex ledger "
  expect "in audit \\($(at hangs.cpp audit_waits)\\), has waited .*for mutex accounts "
  expect "holds it, and took it in deposit \\($(at hangs.cpp deposit_takes)\\), $1"
  expect "holds it, and took it in audit \\($(at hangs.cpp audit_takes)\\), $1"
  expect_json '.cause.kind == "deadlock" and (.deadlocks | length == 1) and
    (.deadlocks[0] | .[0].holder == .[1].tid and .[1].holder == .[0].tid and
      (map([.variable, .taken_at[].function]) | sort) ==
        [["accounts", "deposit"], ["ledger", "audit"]]) and
    ([.cause.places[] | select(.role == "waiter").function] | sort) == ["audit", "deposit"] and
    (.threads[0].wait | .kind == "join" and .duration_ns > 0)'
}

case_deadlock() {
  snapshot_of_hang "$programs/hangs" globals
  expect_deadlock_of_globals '[0-9.]+ m?s ago'
  expect 'A deadlock of 2 threads' said
  cp killed trace
  expect_deadlock_of_globals '[0-9.]+ m?s ago'
}

case_locks_taken_before_the_ring() {
  snapshot_of_hang "$programs/hangs" globals 100000
  expect_deadlock_of_globals 'before its history begins'
  snapshot_of_hang "$programs/hangs" heap 100000
  view report
  expect "and probably took it in transfer \\($(at hangs.cpp transfer_takes)\\), before"
}

case_attached_after_the_hang() {
  attach_to_hang "$programs/hangs" globals
  expect_deadlock_of_globals 'before its history begins'
  expect_json 'all(.threads[].wait; .before_recording)'
}

case_unoptimised_guards() {
  g++ -std=c++20 -g -no-pie "$here/programs/hangs.cpp" -o program
  snapshot_of_hang ./program globals
  expect_deadlock_of_globals '[0-9.]+ m?s ago'
  attach_to_hang ./program globals
  expect_deadlock_of_globals 'before its history begins'
}

case_kinds_of_mutex() {
  local kind
  for kind in heap robust recursive; do
    snapshot_of_hang "$programs/hangs" "$kind"
    view report
    expect_early '^A deadlock of 2 threads'
    expect "holds it, and .*took it in transfer \\($(at hangs.cpp transfer_takes)\\), [0-9]"
    cp killed trace
    view report
    expect_early '^A deadlock of 2 threads'
  done
}

case_locks_released_out_of_order() {
  snapshot_of_hang "$programs/hangs" hands
  view report
  expect "probably took it in .*walk_hand_over_hand \\($(at hangs.cpp second_hand)\\)"
}

case_a_timeout_is_no_deadlock() {
  local way
  for way in snapshot_of_hang attach_to_hang; do
    $way "$programs/hangs" timed
    expect_json '.deadlocks == [] and .cause.kind == "none" and
      (.threads | map(.wait.timeout) == [false, true] and .[1].wait.holder == .[0].tid)'
  done
}

case_holders_that_never_let_go() {
  snapshot_of_hang "$programs/hangs" self
  view report
  expect_early '^A deadlock of 1 thread:'
  expect "it holds that itself, and took it in forget_to_unlock \\($(at hangs.cpp forgets)\\)"
  snapshot_of_hang "$programs/hangs" exited
  view report
  expect 'exited while holding it, and took it in forget_to_unlock'
  refute deadlock
  snapshot_of_hang "$programs/hangs" forked
  view report
  expect 'of the parent held it at the fork'
  expect 'for a child process'
}

case_kinds_of_wait() {
  local way
  for way in snapshot_of_hang attach_to_hang; do
    $way "$programs/hangs" many
    expect_json '.deadlocks == [] and ([.threads[].wait.kind] ==
      ["rwlock", "input", "sleep", "events", "condition", "signal"]) and
      .threads[0].wait.holder == .threads[5].tid and .threads[1].wait.descriptor > 2'
    view report
    expect "and took it in write_table \\($(at hangs.cpp table_taken)\\)"
    expect 'for condition variable never'
  done
}

case_other_threads_at_a_crash() {
  record 139 -- "$programs/hangs" race
  expect '^The other threads, just before' err
  view report
  expect_early "NULL pointer, in use_setting \\($(at hangs.cpp use)\\)"
  expect 'had waited [0-9.]+ m?s for a signal, in .*hangs.cpp'
  expect 'was running, in .*hangs.cpp'
  expect_json '.cause.kind == "null_access" and (.other_threads | length == 2 and
    all(.moment == "at_crash") and .[1].system_call == "pause" and
    (.[0].last_called | map(.function) | index("clear_setting")))'
}
