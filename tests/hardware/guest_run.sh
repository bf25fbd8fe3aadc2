#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs several suites in one guest, since a boot costs more than most of them.
# Usage: guest_run.sh BIN_DIR on|off SUITE...    (on or off is the page-table isolation expected)
set -euo pipefail

bin=$1 expected_isolation=$2
shift 2

run_suite() {
  case $1 in
    model) "$(dirname "$0")/model_test.sh" "$bin/model_program" ;;
    hardware) "$bin/hardware_test" --gtest_brief=1 ;;
    programs) "$(dirname "$0")/compare_with_step.sh" "$bin" ;;
    library) BTS_TEST_SOURCES=hardware "$bin/sources_test" --gtest_brief=1 --gtest_filter='sources/*' ;;
    unprivileged) "$bin/unprivileged_test" --gtest_brief=1 ;;
    stress) "$bin/bts_stress" "$BTS_MODULE" 1 10000 ;; # Unloads the module, so it comes last.
    *) echo "no suite '$1'" && false ;;
  esac
}

isolation=$(grep -qw pti /proc/cpuinfo && echo on || echo off)
if [[ $isolation != "$expected_isolation" ]]; then
  echo "page-table isolation is $isolation" >&2
  exit 1
fi

status=0
for suite; do
  echo "== $suite, from ${SECONDS}s"
  run_suite "$suite" || status=1
done
# The kernel only logs an NMI that no handler claims.
if dmesg | grep 'NMI received for unknown reason'; then status=1; fi
exit "$status"
