// SPDX-License-Identifier: MIT
// `btstrace record` stores the evidence, however it writes the trace.
#include "evidence/recorded_run.hpp"

namespace bts::testing {
namespace {

class record_in_mode : public ::testing::TestWithParam<const char*> {
 protected:
  // The program is a child of the one that is launched, and so is saved and forgotten on the way.
  trace_file record(const std::string& options, const std::string& command) {
    const std::string line = BTS_BUILD_DIR "/bin/btstrace record -q -o " + (folder / "trace") +
                             " " + GetParam() + " " + options + " -- /bin/sh -c '" + command +
                             "; true' >/dev/null 2>&1";
    EXPECT_EQ(std::system(line.c_str()), 0);  // NOLINT(cert-env33-c): the words are the test's own.
    return must(trace_file::open(folder / "trace"));
  }

  test::scratch_folder folder;
  std::string troubles = evidence_program("troubles");
};

TEST_P(record_in_mode, keeps_the_fault_and_the_command_of_a_child) {
  const trace_file file = record("--sched", troubles + " return_into_panic 100000");
  const thread_id child = file.threads().at(1).id;
  EXPECT_EQ(process_of(file, child)->command.at(1), "return_into_panic");
  EXPECT_EQ(process_of(file, child)->parent->command.at(0), "/bin/sh");
  const auto view = trace_at_fault(file, *handled_faults(file, child).at(0));
  EXPECT_THAT(stack_text(*view, child), ::testing::ContainsRegex("^bug work main .*_start $"));
  EXPECT_EQ(last_stack(file, first_thread)->occasion, stack_occasion::exit);
}

TEST_P(record_in_mode, keeps_output_unless_told_not_to) {
  EXPECT_EQ(last_output(record("", "echo words")).at(0)->text, "words\n");
  EXPECT_TRUE(last_output(record("--no-output", "echo words")).empty());
}

INSTANTIATE_TEST_SUITE_P(each, record_in_mode, ::testing::Values("--last=100", "--all"));

}  // namespace
}  // namespace bts::testing
