#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: run_cases.sh BUILD_DIR SOURCE GROUP[:CASE,...]...
# Runs the functions named case_* in cases/GROUP.sh, each in a fresh folder.
set -uo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(cd "$1" && pwd)
source_name=$2
shift 2
# shellcheck disable=SC2034  # Used by the cases.
programs=$build/tests/views
unset NO_COLOR DEBUGINFOD_URLS
ulimit -c 0

# shellcheck source=tests/checks/checks.sh
source "$here/../checks/checks.sh"

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

btstrace() {
  timeout 600 "$build/bin/btstrace" "$@"
}

# record STATUS [OPTION...] -- CMD...: leaves ./trace, and the output in ./out and ./err.
record() {
  local wanted=$1 status=0
  shift
  btstrace record --source "$source_name" -o trace "$@" >out 2>err || status=$?
  ((status == wanted)) || fail "record exited with $status, not $wanted" "$(<err)"
}

# view SUBCOMMAND [OPTION...]: runs it on ./trace, and leaves the output in ./out and ./err.
view() {
  btstrace "$@" trace >out 2>err || fail "$1 failed" "$(cat out err)"
}

# expect REGEX [FILE], refute REGEX [FILE]
expect() {
  grep -qE -- "$1" "${2:-out}" || fail "no line matches: $1" "$(head -n 80 "${2:-out}")"
}

refute() {
  expect_no_line "${2:-out}" "$1"
}

# expect_same WANTED ACTUAL
expect_same() {
  diff -u <(printf '%s\n' "$1") <(printf '%s\n' "$2") >&2 || fail "the texts differ"
}

# at FILE MARK: "FILE:LINE" of the comment "at: MARK" in a test program.
at() {
  echo "$1:$(grep -n "at: $2 \*/" "$here/programs/$1" | cut -d: -f1)"
}

# expect_early REGEX: as expect, within the first six lines.
expect_early() {
  head -n 6 out | grep -qE -- "$1" || fail "none of six lines matches: $1" "$(head -n 80 out)"
}

# expect_stack_of_gdb CMD...: runs it under GDB with $gdb_commands, which stop at its first
# signal. The report on ./trace must have each frame that GDB can name, in the same order. GDB
# gives return addresses and the report places within the calls, so they may differ by a few bytes.
gdb_commands=(-ex run)
expect_stack_of_gdb() {
  timeout 300 gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-load off' \
    "${gdb_commands[@]}" -x "$here/gdb_frames.py" --args "$@" >gdb_out 2>&1 </dev/null
  grep '^frame ' gdb_out >wanted || fail "GDB has no stack" "$(<gdb_out)"
  btstrace report --format json trace | jq -r '.threads[0] | .machinery + .stack | .[] |
    select(.module) | "\(.module | sub(".*/"; "")) \(.offset)"' >found
  local both file offset name our_file our_offset
  both=$(cat wanted found)
  while read -r _ file offset name; do
    while :; do
      read -r our_file our_offset <&3 || fail "the report lacks $name" "$both"
      [[ $our_file != "$file" ]] || ((offset < our_offset || offset > our_offset + 15)) || break
    done
  done <wanted 3<found
}

run_case() {
  local folder status
  folder=$(mktemp -d)
  (
    set -e
    cd "$folder"
    "case_$1"
  )
  status=$?
  rm -rf "$folder"
  if ((status == 0)); then echo "ok $1"; else echo "FAILED $1" && failures=$((failures + 1)); fi
}

failures=0
for group; do
  # shellcheck source=/dev/null
  source "$here/cases/${group%%:*}.sh"
  if [[ $group == *:* ]]; then
    IFS=, read -ra names <<<"${group#*:}"
  else
    mapfile -t names < <(sed -n 's/^case_\(.*\)() {$/\1/p' "$here/cases/$group.sh")
  fi
  ((${#names[@]})) || fail "no cases in $group"
  for name in "${names[@]}"; do run_case "$name"; done
done
((failures == 0))
