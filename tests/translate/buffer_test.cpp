// SPDX-License-Identifier: MIT
// Records keep their places over many laps of a thread's buffer, whenever they are read.

#include <unistd.h>

#include <bts/trace_file.hpp>

#include "sources/harness.hpp"

namespace bts::testing {
namespace {

class laps : public ::testing::TestWithParam<std::uint64_t> {
 protected:
  session start(std::uint64_t rounds, trace_sink* sink = nullptr) {
    session traced = must(session::launch(
        {{labelled_program("counting")}},
        {.source = source_kind::translate, .ring_records = GetParam(), .sink = sink}));
    run_to_breakpoint(traced, at_.at("first"));
    registers regs = must(traced.get_registers(traced.pid()));
    regs.rbx = rounds;
    must(traced.set_registers(traced.pid(), regs));
    return traced;
  }

  // A running thread may overwrite what has not been fetched yet.
  void expect_in_turn(const history& records, bool running) const {
    const std::uint64_t sources[] = {at_.at("first"), at_.at("indirect"), at_.at("third")};
    EXPECT_EQ(records.size(), std::min(GetParam(), records.range().total));
    std::uint64_t wrong = 0;
    for (auto it = records.begin(); it != records.end(); ++it) {
      const record made = *it;
      if (running && made == record(gap{gap_reason::overwritten})) continue;
      wrong += made.from() != sources[it.sequence() % 3];
    }
    EXPECT_EQ(wrong, 0U);
  }

  const std::map<std::string, std::uint64_t> at_ = symbols_of(labelled_program("counting"));
};

TEST_P(laps, end_with_the_newest_records) {
  for (const std::uint64_t rounds : {5461, 5462, 100000, 777777, 5000000}) {
    session traced = start(rounds);
    EXPECT_EQ(run_to_end(traced), 0);
    EXPECT_EQ(traced.records(thread_id{0}).range().total, 3 * rounds - 1);
    expect_in_turn(traced.records(thread_id{0}), false);
  }
}

TEST_P(laps, can_be_read_while_the_thread_runs) {
  constexpr std::uint64_t rounds = 3000000;
  session traced = start(rounds);
  must(traced.resume_all());
  for (unsigned stops = 0; !traced.finished(); ++stops) {
    must(traced.wait_once());
    if (stops % 3 == 0) expect_in_turn(traced.records(thread_id{0}), true);
  }
  EXPECT_EQ(traced.records(thread_id{0}).range().total, 3 * rounds - 1);
}

TEST_P(laps, all_reach_the_sink) {
  constexpr std::uint64_t rounds = 200000;
  collector all;
  session traced = start(rounds, &all);
  EXPECT_EQ(run_to_end(traced), 0);
  const std::vector<record>& records = all.records[thread_id{0}];
  ASSERT_EQ(records.size(), 3 * rounds - 1);
  EXPECT_TRUE(std::equal(records.begin() + 3, records.end(), records.begin()));
}

// A writer is given them raw, and the ring gets only the last.
TEST_P(laps, all_reach_a_file) {
  constexpr std::uint64_t rounds = 1000000;
  const std::string path = ::testing::TempDir() + "bts-laps-" + std::to_string(getpid());
  trace_writer writer = must(trace_writer::create(path));
  session traced = start(rounds, &writer);
  must(traced.resume_all());
  for (unsigned stops = 0; !traced.finished(); ++stops) {
    must(traced.wait_once());
    if (stops % 16 == 0) expect_in_turn(traced.records(thread_id{0}), true);
  }
  expect_in_turn(traced.records(thread_id{0}), false);
  must(writer.finish());
  const trace_file file = must(trace_file::open(path));
  const std::vector<record> records = oldest_first(file.records(thread_id{0}));
  unlink(path.c_str());
  ASSERT_EQ(records.size(), 3 * rounds - 1);
  EXPECT_TRUE(std::equal(records.begin() + 3, records.end(), records.begin()));
}

INSTANTIATE_TEST_SUITE_P(rings, laps, ::testing::Values(1, 1000, 65536, 300001));

}  // namespace
}  // namespace bts::testing
