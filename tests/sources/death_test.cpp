// SPDX-License-Identifier: MIT
// A trace stays whole when threads die at any instant, and when code goes away with an exec.
#include <sys/resource.h>
#include <sys/wait.h>

#include <bts/trace_file.hpp>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

class dying : public ::testing::TestWithParam<source_kind> {
 protected:
  // As a user would check it.
  static void expect_strictly_verified(const session& traced) {
    expect_whole_trace(traced);
    const std::string path = ::testing::TempDir() + "dying." + std::to_string(getpid()) + ".bts";
    trace_writer writer = must(trace_writer::create(path));
    writer.save(traced);
    writer.describe({.source = traced.source(), .pid = traced.pid(), .end = run_end::exited});
    must(writer.finish());
    const std::string verify =
        BTS_BUILD_DIR "/bin/btstrace verify --strict " + path + " >/dev/null";
    EXPECT_EQ(std::system(verify.c_str()), 0);
    unlink(path.c_str());
  }

  static void kill_during(const char* work) {
    const char* asked = std::getenv("BTS_TEST_DEATHS");
    const char* usual = GetParam() == source_kind::translate ? "120" : "12";
    const auto forbid_cores = [] {
      const rlimit none{0, 0};
      setrlimit(RLIMIT_CORE, &none);
    };
    session traced = must(
        session::launch({{subject_program("sudden_deaths"), work, asked != nullptr ? asked : usual},
                         std::vector<std::string>{},
                         forbid_cores},
                        {.source = GetParam(),
                         .on_notice = [](const notice& told) { ADD_FAILURE() << told.text; }}));
    EXPECT_EQ(run_to_end(traced), 0);
    EXPECT_GT(traced.threads().size(), 20U);
    expect_strictly_verified(traced);
  }
};

TEST_P(dying, while_starting_threads) {
  kill_during("threads");
}

TEST_P(dying, while_entering_and_leaving_handlers) {
  kill_during("signals");
}

TEST_P(dying, while_forking) {
  kill_during("forks");
}

TEST_P(dying, while_calling_exec) {
  kill_during("execs");
}

TEST_P(dying, code_is_saved_before_every_kind_of_exec) {
  for (const char* way : {"execve", "execveat", "32-bit"}) {
    SCOPED_TRACE(way);
    session traced =
        must(session::launch({{subject_program("deletes_code"), way, labelled_program("loops")},
                              std::vector<std::string>{}},
                             {.source = GetParam()}));
    EXPECT_EQ(run_to_end(traced), 0);
    expect_strictly_verified(traced);
  }
}

INSTANTIATE_TEST_SUITE_P(sources, dying, ::testing::ValuesIn(sources_under_test()), source_label);

}  // namespace
}  // namespace bts::testing
