#!/bin/bash
# SPDX-License-Identifier: MIT
# examples_test.sh FOLDER SOURCE...: runs the examples in FOLDER under each source.
set -euo pipefail
# shellcheck source=tests/install/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
examples=$1
shift

check_debugger() {
  local program=$build_dir/bin/countdown
  expect "the debugger's stops under $1" "\
Breakpoint at work
  #0 call call_site -> work
Breakpoint at work
  #3 call call_site -> work
  #2 conditional loop_branch -> call_site
  #1 return work -> after_call
  #0 call call_site -> work
Breakpoint at work
  #6 call call_site -> work
  #5 conditional loop_branch -> call_site
  #4 return work -> after_call
  #3 call call_site -> work
Segmentation fault at 0x10
  #9 indirect_jump wild_jump -> 0x10
  #8 conditional choice -> wild_jump
  #7 return work -> after_call
  #6 call call_site -> work
status 139" "$(outcome "$examples/debugger" "$1" "$(address_of "$program" work)" -- "$program" crash)"
  expect "a run without stops under $1" "status 7" "$(outcome "$examples/debugger" "$1" -- "$program")"
}

check_requests() {
  local program=$build_dir/bin/countdown_fixed branches label
  branches="\
  wild_jump -> 0x10
  choice -> wild_jump
  work -> after_call
  call_site -> work"
  for label in wild_jump choice work after_call call_site; do
    branches=${branches//$label/0x$(address_of "$program" "$label")}
  done
  expect "the branches from the requests" \
    "$(printf '%s\n' "signal 11" "$branches" exit "$branches" "status 139")" \
    "$(outcome "$examples/requests" "$program" crash)"
}

ulimit -c 0
for source; do
  check_debugger "$source"
  [[ $source != trap ]] || check_requests
done
