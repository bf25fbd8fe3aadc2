#!/bin/bash
# SPDX-License-Identifier: MIT
# The helpers that the other tests share can fail. Usage: checks_test.sh OUTCOMES_PROGRAM
set -euo pipefail
# shellcheck source=tests/checks/checks.sh
source "$(dirname "$0")/checks.sh"

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# ends_with STATUS COMMAND...
ends_with() {
  local status=0
  ("${@:2}") &>/dev/null || status=$?
  ((status == $1)) || fail "${*:2} ended with $status, not $1"
}

ends_with 0 "$1" --gtest_filter='*.passes'
ends_with 0 "$1" --gtest_filter='-*.skips:*.fails'
ends_with 77 "$1" --gtest_filter='*.passes:*.skips'
ends_with 1 "$1" --gtest_filter='*.skips:*.fails'
ends_with 1 "$1" --gtest_filter='*.passes:*.renamed'
ends_with 1 "$1" --gtest_filter='-*'

ends_with 0 expect_no_line "$0" '^absent'
ends_with 1 expect_no_line "$0" '^ends_with'
ends_with 1 expect_no_line "$0.missing" '^absent'
ends_with 1 expect_no_line "$0" '^absent('

ends_with 0 expect_status 1 false
ends_with 1 expect_status 1 true
ends_with 1 expect_status 1 no-such-command
