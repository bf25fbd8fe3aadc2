// SPDX-License-Identifier: MIT
// One test of each outcome, for checks_test.sh.
#include <gtest/gtest.h>

TEST(outcome, passes) {
  SUCCEED();
}

TEST(outcome, skips) {
  GTEST_SKIP();
}

TEST(outcome, fails) {
  FAIL();
}
