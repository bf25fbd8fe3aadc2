// SPDX-License-Identifier: MIT
// Command lines, parents, failed system calls and output.
#include <sys/syscall.h>

#include <bts/system_calls.hpp>

#include "evidence/recorded_run.hpp"

namespace bts::testing {
namespace {

class process_evidence : public ::testing::TestWithParam<source_kind> {
 protected:
  static words arguments(const std::string& name, int rounds) {
    return {evidence_program("troubles"), name, std::to_string(rounds)};
  }
};

TEST_P(process_evidence, has_command_lines_and_parents) {
  const trace_file file = record_run(arguments("child_crashes", 0), 1, GetParam());
  const std::vector<thread_info> threads = file.threads();
  ASSERT_EQ(threads.size(), 3U);
  const auto crashed = process_of(file, threads[2].id);
  EXPECT_EQ(crashed->pid, threads[2].pid);
  EXPECT_EQ(crashed->command, (words{"grandchild", "unhandled", "0", "", "two words"}));
  EXPECT_EQ(crashed->parent_pid, threads[1].pid);
  EXPECT_EQ(crashed->parent->command, arguments("child_crashes", 0));
  EXPECT_EQ(crashed->parent->parent, process_of(file, first_thread));
  EXPECT_EQ(crashed->parent->parent->parent_pid, getpid());
  EXPECT_EQ(crashed->parent->parent->parent, nullptr);
}

INSTANTIATE_TEST_SUITE_P(each, process_evidence, ::testing::ValuesIn(sources_under_test()),
                         source_label);

TEST(command_line, says_if_it_is_cut) {
  const std::string long_word(100'000, 'x');
  const auto process =
      process_of(record_run({evidence_program("troubles"), long_word}, 1), first_thread);
  EXPECT_TRUE(process->command_is_cut);
  EXPECT_LT(process->command.at(1).size(), 16384U);
}

TEST(system_call_name, is_from_the_right_table) {
  EXPECT_EQ(system_call_name(SYS_openat, false), "openat");
  EXPECT_EQ(system_call_name(5, true), "open");
  EXPECT_EQ(system_call_name(-1, false), "");
}

}  // namespace
}  // namespace bts::testing
