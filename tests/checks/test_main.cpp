// SPDX-License-Identifier: MIT
// main() for the GoogleTest programs. GoogleTest's own exits with 0 if tests were skipped, or if
// a filter chose none, and either would count as a pass.
#include <fnmatch.h>

#include <iostream>
#include <sstream>
#include <string>

#include <gtest/gtest.h>

namespace {

constexpr int skipped_status = 77;  // As SKIP_RETURN_CODE in the CMake lists.

bool ran_a_test_matching(const std::string& pattern) {
  const testing::UnitTest& all = *testing::UnitTest::GetInstance();
  for (int i = 0; i < all.total_test_suite_count(); ++i) {
    const testing::TestSuite& suite = *all.GetTestSuite(i);
    for (int j = 0; j < suite.total_test_count(); ++j) {
      const testing::TestInfo& test = *suite.GetTestInfo(j);
      const std::string name = std::string(suite.name()) + "." + test.name();
      if (test.should_run() && fnmatch(pattern.c_str(), name.c_str(), 0) == 0) return true;
    }
  }
  return false;
}

// A filter is the patterns to run, and then optionally '-' and the patterns to leave out.
bool each_pattern_ran_a_test() {
  const std::string filter = GTEST_FLAG_GET(filter);
  const std::string wanted = filter.substr(0, filter.find('-'));
  std::istringstream patterns(wanted.empty() ? "*" : wanted);
  for (std::string pattern; std::getline(patterns, pattern, ':');) {
    if (ran_a_test_matching(pattern)) continue;
    std::cerr << "no test ran that matches " << pattern << '\n';
    return false;
  }
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  if (RUN_ALL_TESTS() != 0) return 1;
  if (GTEST_FLAG_GET(list_tests)) return 0;
  if (!each_pattern_ran_a_test()) return 1;
  return testing::UnitTest::GetInstance()->skipped_test_count() > 0 ? skipped_status : 0;
}
