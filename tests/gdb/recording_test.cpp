// SPDX-License-Identifier: MIT
#include "gdb/recording.hpp"

#include <algorithm>
#include <ostream>

#include <gtest/gtest.h>

namespace bts::gdb {

std::ostream& operator<<(std::ostream& out, const block& shown) {
  return out << '[' << shown.begin << ", " << shown.end << ']';
}

namespace {

using blocks = std::vector<block>;

struct vector_store final : record_store {
  sequence_range held() override { return {0, all.size()}; }
  void read(sequence_number first, std::span<record> out) override {
    std::ranges::copy(std::span(all).subspan(first, out.size()), out.begin());
  }
  std::vector<record> all;
};

// A thread that starts at 10.
class recorded_thread : public testing::Test, public trace {
 protected:
  recorded_thread() { happen(thread_started{10}); }

  void add(record next) { store_->all.push_back(next); }
  void happen(auto what) { events_.push_back({store_->all.size(), what}); }
  recording from(std::optional<std::uint64_t> pc, std::uint64_t records = 100) {
    return recording::from_now(*this, {}, records * bytes_per_record, pc);
  }

 private:
  [[nodiscard]] std::vector<thread_info> threads() const override { return {}; }
  [[nodiscard]] history records(thread_id /*thread*/) const override { return history(store_); }
  [[nodiscard]] std::span<const event> events(thread_id /*thread*/) const override {
    return events_;
  }

  std::shared_ptr<vector_store> store_ = std::make_shared<vector_store>();
  std::vector<event> events_;
};

TEST_F(recorded_thread, shows_only_what_followed_the_request) {
  add(branch{12, 20});
  recording record = from(21);
  add(schedule{});
  add(branch{25, 30});
  EXPECT_EQ(record.read_all(33), (blocks{{30, 33}, {21, 25}}));
}

TEST_F(recorded_thread, gives_each_delta_once) {
  recording record = from(10);
  EXPECT_EQ(*record.read_delta(10), (blocks{{0, 10}}));
  add(branch{12, 20});
  happen(pc_moved{21, 40});
  EXPECT_EQ(*record.read_delta(40), (blocks{{40, 40}, {20, 21}, {0, 12}}));
  happen(pc_moved{41, 50});
  EXPECT_EQ(*record.read_delta(52), (blocks{{50, 52}, {0, 41}}));
  EXPECT_EQ(record.read_new(52), blocks{});
  EXPECT_EQ(record.read_new(53), (blocks{{50, 53}, {40, 41}, {20, 21}, {10, 12}}));
}

TEST_F(recorded_thread, ends_blocks_at_signals) {
  recording record = from(10);
  happen(signal_delivered{.pc = 14, .handler = 100});
  add(branch{105, 200});
  happen(code_unmapped{});
  happen(signal_returned{209, 14});
  EXPECT_EQ(record.read_all(15), (blocks{{14, 15}, {200, 207}, {100, 105}, {10, 14}}));
}

TEST_F(recorded_thread, starts_over_when_the_buffer_wraps) {
  recording record = from(10, 2);
  add(branch{12, 20});
  add(branch{22, 30});
  add(branch{32, 40});
  EXPECT_FALSE(record.read_delta(41));
  EXPECT_EQ(record.read_new(41), (blocks{{40, 41}, {30, 32}, {22, 22}}));
  EXPECT_EQ(*record.read_delta(42), (blocks{{0, 42}}));
}

TEST_F(recorded_thread, shows_a_gap_and_guesses_nothing_beside_it) {
  recording record = from(10);
  add(branch{12, 20});
  add(gap{gap_reason::source_lost});
  add(gap{gap_reason::source_lost});
  add(branch{55, 60});
  add(gap{gap_reason::schedule_lost});
  EXPECT_FALSE(record.read_delta(61));
  EXPECT_EQ(record.read_all(61), (blocks{{60, 61}, {55, 55}, gap_block, {20, 20}, {10, 12}}));
}

TEST_F(recorded_thread, shows_a_gap_for_code_that_gdb_cannot_read) {
  recording record = from(10);
  record.check_code_with(
      [](sequence_number sequence, block ran) { return ran.begin < 20 || sequence == 3; });
  add(branch{12, 20});
  add(branch{22, 30});
  add(branch{32, 20});
  add(branch{22, 30});
  EXPECT_EQ(record.read_all(31), (blocks{{31, 31}, gap_block, {20, 22}, gap_block, {10, 12}}));
}

TEST_F(recorded_thread, forgets_the_program_before_exec) {
  recording record = from(10);
  add(branch{12, 20});
  happen(program_executed{.pc = 500});
  EXPECT_FALSE(record.read_delta(501));
  EXPECT_EQ(record.read_new(501), (blocks{{500, 501}}));
}

TEST_F(recorded_thread, can_reach_back_to_its_start) {
  add(branch{12, 20});
  recording record = recording::from_thread_start(*this, {}, 4096);
  EXPECT_FALSE(record.read_delta(21));
  EXPECT_EQ(record.read_new(21), (blocks{{20, 21}, {10, 12}}));
}

TEST_F(recorded_thread, begins_at_a_branch_if_it_was_running) {
  recording record = from(std::nullopt);
  add(branch{12, 20});
  EXPECT_EQ(record.read_all(21), (blocks{{20, 21}, {12, 12}}));
}

}  // namespace
}  // namespace bts::gdb
