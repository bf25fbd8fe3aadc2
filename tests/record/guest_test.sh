#!/bin/bash
# SPDX-License-Identifier: MIT
# The tests that need root, a file system that honours setuid bits, or the module.
# Usage: guest_test.sh TOOL SUBJECT RECORD_TEST
set -euo pipefail

"${0%/*}/privilege_test.sh" "$1" "$2"
"$1" doctor | grep -E 'trap +works'
# Those left out take long under emulation, and test nothing that depends on the source.
"$3" --gtest_filter='*/trap-*holds_no_memory*:*every_signal*:*doctor_says*'
