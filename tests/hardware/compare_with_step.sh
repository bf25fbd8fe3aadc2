#!/bin/bash
# SPDX-License-Identifier: MIT
# Runs the programs of tests/programs under `step` and `hardware`. Each must give, under both, the
# trace that it states. Needs root and the module.
# Usage: compare_with_step.sh BIN_DIR
set -euo pipefail

export BTS_TEST_SOURCES=step,hardware
run=("$1/sources_test" --gtest_brief=1)

"${run[@]}" --gtest_filter='programs/*-*/hardware_rseq'
# The processor really runs a restartable sequence, so being preempted would abort it.
chrt --fifo 1 "${run[@]}" --gtest_filter='programs/*/hardware_rseq'
