# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Checks that something is absent, or that a command fails. Written with `!`, they would also pass
# if grep could not read its file, or if the command crashed. The test defines fail().

# expect_no_line FILE REGEX
expect_no_line() {
  local status=0
  grep -a -m 5 -E -- "$2" "$1" >&2 || status=$?
  ((status != 0)) || fail "a line of $1 matches: $2"
  ((status == 1)) || fail "could not search $1 for: $2"
}

# expect_status STATUS COMMAND...
expect_status() {
  local status=0
  "${@:2}" || status=$?
  ((status == $1)) || fail "${*:2} exited with $status, not $1"
}
