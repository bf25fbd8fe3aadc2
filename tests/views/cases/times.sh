# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT

# The machine may be slow, so this is any duration of 50 ms or more.
a_nap='(([5-9][0-9]\.[0-9]|[0-9]{3}) ms|[0-9.]+ s)'

# expect_lines FILTER: it holds for the array of the lines in ./out.
expect_lines() {
  jq -se "$1" out >/dev/null || fail "not true of the lines: $1" "$(head -n 20 out)"
}

case_branches_have_times() {
  record 0 --last 5000 -- "$programs/turns"
  view show --format jsonl --oldest-first
  expect_lines 'map(select(.type == "branch")) |
    all(.time_ns > 0 and .time_ns >= .earliest_ns and .time_ns <= .latest_ns) and
    (group_by(.tid) | all(map(.time_ns) | . == sort)) and
    (map(select(.to_symbol == "spin"))[0].time_ns - map(select(.to_symbol == "nap"))[0].time_ns >= 5e7)'
}

case_system_calls() {
  record 0 -- "$programs/turns"
  view show --syscalls
  expect " $a_nap +clock_nanosleep += 0 +nap \\($(at turns.c nap)\\)"
  expect ' openat += -1 ENOENT +nap '
  expect ' read fd [0-9]+ += 1 +main '
  view show --syscalls --format jsonl --function nap
  expect_lines 'map([.type, .name, .result, .errno_name]) ==
    [["syscall", "openat", -2, "ENOENT"], ["syscall", "clock_nanosleep", 0, null]] and
    .[1].duration_ns >= 5e7'
  view show --syscalls --format jsonl --last 1
  expect_lines 'map([.name, .returned]) == [["exit_group", false], ["exit_group", false]]'
  view show --syscalls --format jsonl --merge --oldest-first
  expect_lines '(map(.time_ns) | . == sort) and (map(select(.name == "write").tid) |
    length == 6 and .[0] != .[1] and .[0:2] == .[2:4] and .[0:2] == .[4:6])'
}

case_merge() {
  local turns='ping pong ping pong ping pong'
  record 0 --last 5000 -- "$programs/turns"
  view show --merge --oldest-first --function 'p?ng'
  expect_same "$turns" "$(sed -n 's/.* call .*-> //p' out | xargs)"
  view show --merge
  expect_same "$turns" "$(sed -n 's/.* call .*-> \(p.ng\)$/\1/p' out | tac | xargs)"
  expect '^ +[0-9]+ +[0-9]+  loop +spin '
  view show --merge --oldest-first --format jsonl
  expect_lines "(map(.time_ns) | . == sort) and
    (map(select(.kind == \"call\").to_symbol | select(. == \"ping\" or . == \"pong\")) | join(\" \")) ==
      \"$turns\" and all(.[] | select(.to_symbol == \"spin\"); .order_certain)"
  sed 's/,"order_certain":[a-z]*//' out | grep '"branch"' | sort >merged
  view show --format jsonl
  grep '"branch"' out | sort | cmp - merged
}

case_durations() {
  record 0 -- "$programs/turns"
  view calls
  expect " nap  1 call, [0-9]+ branches; ~?$a_nap \\(.* running, $a_nap waiting\\)"
  expect '^Times between marks are interpolated'
  view profile --top 0
  expect "^ +$a_nap +[0-9.]+ +$a_nap +clock_nanosleep "
  expect "^ +$a_nap +$a_nap +1 +clock_nanosleep +nap \\($(at turns.c nap)\\)"
  sed -n '/^Time running/,/^$/p' out >running
  expect ' spin +turns$' running
}

case_timed_calls_are_exact() {
  record 0 --time-calls --last 5000 -- "$programs/turns"
  view calls
  expect " nap  1 call, [0-9]+ branches; $a_nap "
  view show --format jsonl --function nap
  expect_lines 'map(select(.kind == "call")) | length > 0 and all(.time_ns == .earliest_ns)'
}

case_trace_without_marks() {
  cp "$here/../file/sample-v1.bts" trace
  local subcommand option
  for subcommand in calls profile; do
    view "$subcommand"
    expect 'the trace has no time marks'
    refute running
  done
  view show --format jsonl
  expect_lines 'map(select(.type == "branch")) | length > 0 and all(has("time_ns") | not)'
  for option in --merge --syscalls; do
    expect_status 1 btstrace show "$option" trace 2>err
    expect "no time marks, which $option needs" err
  done
}
