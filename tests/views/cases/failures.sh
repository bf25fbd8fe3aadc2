# shellcheck shell=bash disable=SC2154  # run_cases.sh sets the variables.
# SPDX-License-Identifier: MIT
# Reports on failures that are no plain crash, and as of earlier moments.

failure() {
  record "$1" "${@:3}" -- "$programs/failures" "$2"
  mv err printed_by_record
  view report
}

line_of() {
  echo "\($(at failures.cpp "$1")\)"
}

# refused REGEX OPTION...: the report fails, and says so.
refused() {
  if btstrace report "${@:2}" trace >out 2>err; then fail "report ${*:2} did not fail"; fi
  expect "$1" err
}

case_return_from_main_after_an_exception() {
  failure 1 caught
  expect_early 'main \(failures.cpp:[0-9]+\) returned that status'
  expect_early "thrown in port $(line_of throw) and caught in configure[.a-z]* $(line_of catch)"
  expect '^ +[0-9]+ +ret +main '
}

case_exit_after_a_failed_system_call() {
  failure 4 open
  expect_early "open_settings $(line_of exit) called exit"
  expect_early "openat failed with ENOENT \(No such file or directory\) in open_settings $(line_of open)"
  view report --format json
  expect_same '["exit",false,"openat",2]' \
    "$(jq -c '.cause | [.kind, .crash] + (.places | map(select(.errno))[0] | [.system_call, .errno])' out)"
}

case_recovered_fault_is_not_blamed() {
  failure 5 recovered
  expect_early "probe $(line_of 'exit after probe') called exit"
  refute SIGSEGV
}

case_handler_that_outlasts_the_ring() {
  failure 139 handler
  expect_early "NULL pointer, in store $(line_of store)"
  expect_early 'the handler log_and_die returned'
  expect "^ +[0-9]{6,} +call +main +$(at failures.cpp 'store call') +-> store"
  expect_stack_of_gdb "$programs/failures" handler
}

# The signal may strike any thread, at any point of the handler's return.
case_handler_that_signals_the_whole_process() {
  for _ in {1..10}; do
    failure 139 worker
    expect_early "NULL pointer, in store $(line_of store)"
    refute '^SIGSEGV.*: arrived in'
  done
}

case_exception_that_meets_noexcept() {
  failure 134 noexcept
  expect_early "port $(line_of throw)"
}

case_double_free() {
  failure 134 free
  expect_early "free_twice $(line_of free) called free"
}

case_exception_in_a_thread_with_a_tiny_ring() {
  failure 134 server --last 16
  expect_early "serve_requests<[^(]{3,30} $(line_of request) threw an exception that nothing caught"
  expect 'no longer in the ring'
  expect_stack_of_gdb "$programs/failures" server
  view report --full-names
  expect_early 'serve_requests<std::map<std::__cxx11::basic_string<char'
}

case_mutual_recursion_is_folded() {
  failure 139 recursion
  expect '^ +\.\.\. #[0-9] to #[0-9] x (99|100)$'
  expect '#202 +main'
}

case_idle_threads_share_an_entry() {
  failure 143 pool
  expect 'the same stack in 19 more threads'
  view report --all-threads
  expect_same 20 "$(grep -cE '#[0-9]+ +wait_for_work' out)"
}

case_record_prints_the_same_report() {
  local row options
  for row in 139:handler 134:server 4:open; do
    for options in --last=1000 --all; do
      failure "${row%:*}" "${row#*:}" "$options"
      expect_same "$(<out)" "$(sed '1,/^$/d' printed_by_record)"
    done
  done
}

case_quiet_record_reports_only_crashes() {
  record 1 -q -- "$programs/failures" caught
  expect_same '' "$(<err)"
  record 0 -q -- sh -c "'$programs/failures' caught; yes | head -n 1"
  expect_same '' "$(<err)"
  local status=0
  btstrace record -q -o /dev/null -- "$programs/failures" handler 2>err || status=$?
  expect_same 139 "$status"
  expect "in store $(line_of store)" err
}

case_crashed_child_of_a_run_that_succeeds() {
  ln -s "$programs/failures" worker
  record 0 -q -- sh -c 'sh -c "./worker handler \"two words\"; true"; true'
  mv err printed_by_record
  view report
  expect_same "$(<out)" "$(sed '1,/^$/d' printed_by_record)"
  expect_early "in store $(line_of store)"
  expect "^  in process [0-9]+: ./worker handler 'two words'$"
  expect_same 2 "$(grep -c '^  started by process [0-9]*: sh -c ' out)"
  view report --format json
  expect_same '[0,"null_access","two words",2]' \
    "$(jq -c '[.exit_status, .cause.kind, (.threads[0] | .command[2], (.parents | length))]' out)"
}

case_child_that_its_seccomp_filter_kills() {
  record 0 -- sh -c "$programs/failures seccomp; :"
  view report
  expect_early '^SIGSYS'
  expect_early "break_own_rule $(line_of 'forbidden call')"
}

case_crash_of_the_first_process_of_a_namespace() {
  local way
  for way in recursion free; do
    # Its abort ends in a fault, since the signal does nothing.
    record 139 -- unshare --user --map-root-user --pid --fork "$programs/failures" "$way"
    view report
    expect "^SIGSEGV"
    expect "#[0-9]+ +(store|free_twice) "
  done
}

case_at_a_function_or_a_record() {
  failure 1 caught
  view report --at port
  expect '^as of the last call of port '
  expect_same 'port configure main' "$(awk '/^ +#[012] /{print $2}' out | xargs)"
  local sequence
  sequence=$(sed -n '1s/.*record //p' out)
  mv out by_name
  view report --at "$sequence"
  expect_same "$(sed 1d by_name)" "$(sed 1d out)"
  refused "no call of 'open_settings'" --at open_settings
  refused 'no record 99999999999' --at 99999999999
  refused 'not both' --at port --at-output text
}

case_at_output() {
  failure 4 open
  view report --at-output 'settings: giving'
  expect_early "open_settings $(line_of complaint) called f"
  view report --at-output 'giving up'
  expect_early "open_settings $(line_of 'second complaint') called f"
  refused 'not in the output' --at-output 'never said'
}

case_at_output_from_before_the_ring() {
  failure 139 words
  view report --at-output 'about to crash'
  expect_early "complain_then_crash $(line_of 'last words') called f"

  failure 0 busy
  refused 'by thread [0-9]+ \(failures\) .* records before its last.*--last 2048k' --at-output starting
  record 0 --last 2048k -- "$programs/failures" busy
  view report --at-output starting
  expect_early 'main \(failures.cpp:[0-9]+\) called f'
}

case_at_a_name_without_its_scope() {
  record 139 --last 2M -- "$programs/failures" words
  view report --at complain_then_crash
  expect '#0 +store_front::complain_then_crash'
}

case_report_under_a_low_stack_limit() {
  (ulimit -s 128 && failure 4 open)
  expect "open_settings $(line_of exit)"
}
