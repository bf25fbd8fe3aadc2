#!/bin/bash
# SPDX-License-Identifier: MIT
# Programs that know nothing of libbts, with libbts-ptrace.so preloaded.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/../install/common.sh"
shim=$build_dir/lib/libbts-ptrace.so
ulimit -c 0

# The module's own tests, but for those of what docs/ptrace.md lists as different.
left_out=(
  # They need a guest with the module, or a processor with protection keys.
  '*sysctl*' 'limits.*' '*uprobe*' '*module_unloads*' '*execute_only_pages'
  # The tracer makes its system calls itself, dies, or does not wait while the thread runs.
  '*tracer_of_32_bits*' '*killing_the_tracer*' '*stays_asleep*' '*a_live_reader*'
  # The descriptor is a file.
  '*cannot_be_written*' '*reads_imply_execution' '*polls_readable*' '*epoll_names*'
  # The gaps are those of translate.
  '*restartable_sequence_completes*' '*an_abort_leaves_a_gap*' '*vsyscall*' '*code_of_16_bits*'
)
BTS_TEST_WITHOUT_MODULE=1 LD_PRELOAD=$shim "$build_dir/bin/module_test" --gtest_brief=1 \
  --gtest_filter="-$(IFS=: && echo "${left_out[*]}")"

# Prints all that a command says, less its process ids, and its exit status.
transcript() {
  # shellcheck disable=SC2016  # It is for the inner shell.
  outcome bash -c 'exec "$@" 2>&1' - "$@" 2>/dev/null | sed -E 's/(process|pid) +[0-9]+/\1/I'
}

# same_with_shim WHAT PATTERN COMMAND...: its output has the pattern, and is as without the shim.
same_with_shim() {
  local what=$1 pattern=$2 plain
  shift 2
  plain=$(transcript "$@")
  [[ $plain == *$pattern* ]] || die "$what did not work even without the shim: $plain"
  expect "$what under the shim" "$plain" "$(transcript env LD_PRELOAD="$shim" "$@")"
}

program=$build_dir/bin/countdown_fixed
branches=$(outcome "$build_dir/bin/requests_anywhere" "$program" crash)
[[ $branches == *"-> 0x10"* ]] || die "the example found no wild jump: $branches"
expect "the example under the shim" "$branches" \
  "$(LD_PRELOAD=$shim outcome "$build_dir/bin/requests" "$program" crash)"

same_with_shim strace "killed by SIGSEGV" strace -i -e 'trace=!execve' "$program" crash
same_with_shim "strace -f" "exited with 7" \
  strace -f -e trace=exit -e signal=none sh -c "$program; true"
same_with_shim GDB "exited with code 07" gdb -q -nx -batch -ex 'break work' -ex run -ex 'stepi 2' \
  -ex 'info registers rip rbx' -ex continue -ex delete -ex continue "$program"
