# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Shared by the tests in this folder. Their first two arguments are the tool and the folder of the
# programs to debug; they run in that folder.
set -euo pipefail
# shellcheck source=tests/checks/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../checks/checks.sh"

# shellcheck disable=SC2034  # Used by the scripts that source this file.
btstrace=$1
cd "$2"
shift 2
scratch=$(mktemp -d)
export DEBUGINFOD_URLS='' LC_ALL=C.UTF-8
unset COLUMNS LINES

# Programs report the descriptors that they inherit, so they must get none from the test runner.
for path in /proc/"$$"/fd/*; do
  inherited=${path##*/}
  if ((inherited > 2 && inherited < 64)); then exec {inherited}>&-; fi
done

clean_up() {
  local job
  for job in $(jobs -p); do kill -KILL "$job" 2>/dev/null || true; done
  rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

skip() {
  echo "SKIPPED: $*" >&2
  exit 77
}

# expect_lines FILE PATTERN...: each pattern matches a line after the one that matched the last.
expect_lines() {
  local file=$1 line
  shift
  cat "$file"
  while (($#)) && IFS= read -r line; do
    if [[ $line =~ $1 ]]; then shift; fi
  done <"$file"
  (($# == 0)) || fail "no line, in its turn, matches: $1"
}

wait_for_line() {
  local tries
  for ((tries = 0; tries < 3000; ++tries)); do
    grep -qsE -- "$2" "$1" && return
    sleep 0.02
  done
  cat "$1"
  fail "no line came that matches: $2"
}

# expect_exit STATUS PID
expect_exit() {
  local status=0
  wait "$2" || status=$?
  ((status == $1)) || fail "exit status $status, expected $1"
}
