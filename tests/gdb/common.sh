# shellcheck shell=bash
# SPDX-License-Identifier: MIT
# Shared by the tests in this folder. Their first arguments are the tool, the folder of the programs
# to debug, and the source to record with; they run in that folder.
set -euo pipefail
# shellcheck source=tests/checks/checks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../checks/checks.sh"

# shellcheck disable=SC2034  # Used by the scripts that source this file.
btstrace=$1 source_name=${3:-translate}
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

# Sets stub to its process id, and port.
# shellcheck disable=SC2034
start_stub() {
  rm -f "$scratch/stub"
  "$btstrace" serve --source "$source_name" "$@" &>"$scratch/stub" &
  stub=$!
  wait_for_line "$scratch/stub" 'Listening on'
  port=$(sed -n 's/.*Listening on .*://p' "$scratch/stub")
}

# Sets the array gdb_words to run each argument as a command.
set_commands() {
  local command
  gdb_words=(-batch -nx)
  for command; do gdb_words+=(-ex "$command"); done
}

run_gdb() {
  set_commands "$@"
  gdb "${gdb_words[@]}" &>"$scratch/gdb" </dev/null || true
}

# refuses STATUS PATTERN WORD...
refuses() {
  "$btstrace" "${@:3}" &>"$scratch/refusal" &
  expect_exit "$1" $!
  expect_lines "$scratch/refusal" "$2"
}

# Sends a packet on descriptor 3, and expects the reply to match a pattern.
ask() {
  local sum reply
  sum=$(printf %s "$1" | od -An -v -tu1 | awk '{ for (i = 1; i <= NF; ++i) s += $i } END { print s % 256 }')
  printf '$%s#%02x' "$1" "$sum" >&3
  IFS= read -r -t 60 -d '#' reply <&3 || fail "no reply to ${1:0:40}"
  [[ ${reply#*$} =~ $2 ]] || fail "the reply to ${1:0:40} is ${reply:0:200}"
}
