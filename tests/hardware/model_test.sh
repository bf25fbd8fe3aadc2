#!/bin/bash
# SPDX-License-Identifier: MIT
# Proves the emulated processor with programs that were written for real ones: Debian's perf and
# GDB must report exactly the branches of model_program.S. Runs in the guest.
# Usage: model_test.sh PROGRAM
set -euo pipefail

program=$1
source_file=$(dirname "$0")/model_program.S
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# "FROM TO" in hexadecimal for each expected branch, with the loop's taken $1 times.
expected_branches() {
  nm "$program" | awk -v many="$1" '
    NR == FNR { sub(/^0+/, "", $1); address[$3] = $1; next }
    sub(/.*\/\/ => /, "") { for (i = $3 ? many : 1; i > 0; i--) print address[$1], address[$2] }
  ' - "$source_file"
}

expect_same() {
  [[ -s $work/expected ]]
  diff "$work/expected" "$work/actual" | head -n 20
  echo "$1: $(wc -l <"$work/actual") branches, as expected"
}

test_perf() {
  perf record -q --no-buildid --no-bpf-event --synth=no -e branches:u -c 1 -d -m 256 -o "$work/perf.data" \
    -- "$program" long
  # perf prints a branch as "FROM => TO".
  perf script -i "$work/perf.data" -F ip,addr | awk '{ print $1, $NF }' >"$work/actual"
  expected_branches 6000 >"$work/expected"
  expect_same perf
}

test_gdb() {
  # GDB lists straight-line blocks; a branch joins the end of one to the next.
  gdb -nx -q -batch -ex 'set startup-with-shell off' -ex starti -ex 'record btrace bts' -ex 'break last' \
    -ex continue -ex 'info record' -ex 'maint btrace packet-history 0,100' "$program" >"$work/gdb.log"
  sed -n 's/.*begin: 0x\(.*\), end: 0x\(.*\)/\1 \2/p' "$work/gdb.log" |
    awk 'NR > 1 { print end, $1 } { end = $2 }' >"$work/actual"
  expected_branches 2 >"$work/expected"
  expect_same gdb
}

test_perf
test_gdb
