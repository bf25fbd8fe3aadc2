#!/bin/bash
# SPDX-License-Identifier: MIT
# The tests of the module and the trap source, for one boot.
# Usage: in_guest.sh BIN_DIR [FILTER]    (the filter chooses among the tests of sources_test)
set -euo pipefail
bin=$1

BTS_TEST_SOURCES='trap' "$bin/sources_test" --gtest_brief=1 --gtest_filter="${2:-*}-*/watching.*"
"$bin/module_library_test" --gtest_brief=1

"$bin/btstrace" record --source trap -o /tmp/ls.bts -- ls / | diff - <(ls /)
"$bin/btstrace" show /tmp/ls.bts --last 100 --format jsonl >/tmp/ls.jsonl
grep -q '"type":"branch".*"to_symbol":"_[eE]xit"' /tmp/ls.jsonl

# Last, because it checks that nothing is left in the module, and unloads it.
"$bin/module_test" --gtest_brief=1 --gtest_filter='-patched_emulator.*'
