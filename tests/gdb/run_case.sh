#!/bin/bash
# SPDX-License-Identifier: MIT
# usage: run_case.sh BTSTRACE PROGRAMS SOURCE CASE
# Runs the GDB script CASE under `btstrace gdb`. Comments in it say what to run and to expect:
#
#   #run: WORDS    the rest of the tool's command line
#   #needs: FLAG   of the processor, or the test is skipped
#   #> PATTERN     matches a line of the output, after the line that matched the one before
#   #! PATTERN     matches no line
# shellcheck source=tests/gdb/common.sh
source "$(dirname "$0")/common.sh"
script=$2

directives() {
  sed -n "s/^#$1 //p" "$script"
}

for flag in $(directives needs:); do
  grep -qw "$flag" /proc/cpuinfo || skip "the processor lacks $flag"
done
mapfile -t words < <(directives run: | xargs -n 1 printf '%s\n')
mapfile -t expected < <(directives '>')
((${#expected[@]})) || fail "$script expects nothing"

status=0
"$btstrace" gdb --source "$source_name" -batch -nx -x "$script" "${words[@]}" \
  </dev/null &>"$scratch/output" || status=$?
expect_lines "$scratch/output" "${expected[@]}"
((status == 0)) || fail "exit status $status"
while IFS= read -r pattern; do
  expect_no_line "$scratch/output" "$pattern"
done < <(directives '!' && echo 'btstrace: warning|internal-error|trace may be|Remote failure')
