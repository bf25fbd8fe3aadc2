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

// "close 9 x1".
words failed_call_texts(const trace& source) {
  words texts;
  for (const auto& call : last_failed_calls(source, first_thread))
    texts.push_back(std::string(system_call_name(call->number, call->is_32_bit)) + " " +
                    std::to_string(call->error_number) + " x" + std::to_string(call->times));
  return texts;
}

// The function that the last branch before `sequence` led to.
std::string function_at(const trace& source, thread_id thread, sequence_number sequence) {
  resolver code(source);
  const record last = source.records(thread).slice({0, sequence})[0];
  return function_name(code.locate(thread, sequence, last.to()));
}

TEST_P(process_evidence, has_the_last_failed_calls) {
  const trace_file file = record_run(arguments("calls_fail", 20), 1000, GetParam());
  const words calls = failed_call_texts(file);
  ASSERT_EQ(calls.size(), 16U);
  EXPECT_EQ(words(calls.end() - 4, calls.end()),
            (words{"close 9 x1", "dup 9 x1", "openat 2 x3", "chdir 20 x1"}));
  const sequence_number last = last_failed_calls(file, first_thread).back()->sequence;
  EXPECT_EQ(function_at(file, first_thread, last), "chdir");
}

TEST_P(process_evidence, has_the_output_with_its_places) {
  const trace_file file = record_run(arguments("prints", 1), 65536, GetParam());
  const auto pieces = last_output(file);
  ASSERT_EQ(pieces.size(), 3U);
  EXPECT_EQ(pieces[0]->text, "line 0\n");
  EXPECT_EQ(pieces[1]->text, "from a thread\n");
  EXPECT_EQ(pieces[1]->descriptor, 2);
  EXPECT_EQ(pieces[1]->thread, thread_id{1});
  EXPECT_EQ(function_at(file, thread_id{1}, pieces[1]->sequence), "writev");
  EXPECT_EQ(pieces[2]->text, std::string("last\0words", 10));
}

std::string output_text(const trace& source) {
  std::string text;
  for (const auto& piece : last_output(source)) text += piece->text;
  return text;
}

TEST(output, is_bounded_and_more_so_for_a_child_that_succeeds) {
  const std::string own =
      output_text(record_run({evidence_program("troubles"), "prints", "20000"}, 1));
  EXPECT_THAT(own, ::testing::HasSubstr("line 19500\n"));
  EXPECT_THAT(own, ::testing::HasSubstr("line 19999\nfrom a thread\nlast"));
  EXPECT_LT(own.size(), 65536U);
  const std::string childs =
      output_text(record_run({evidence_program("troubles"), "child_prints", "2000"}, 1));
  EXPECT_THAT(childs, ::testing::HasSubstr("line 1999\n"));
  EXPECT_LT(childs.size(), 2048U);
}

TEST(output, can_be_turned_off) {
  session traced = launch_with_ring({evidence_program("troubles"), "prints", "3"}, 1);
  traced.keep_output(false);
  run_to_end(traced);
  EXPECT_EQ(output_text(traced), "");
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
