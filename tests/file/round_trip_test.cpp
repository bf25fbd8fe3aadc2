// SPDX-License-Identifier: MIT
// What is written is what is read.
#include <malloc.h>

#include <algorithm>

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "file/format.hpp"
#include "file/made_trace.hpp"
#include "file/scratch_folder.hpp"

namespace bts::test {
namespace {

using testing::IsEmpty;

class round_trip : public testing::Test {
 protected:
  trace_file finish_and_open() {
    must(writer.finish());
    return must(trace_file::open(path));
  }

  void expect_saved_whole(const made_trace& made) {
    writer.save(made);
    const trace_file file = finish_and_open();
    expect_same_trace(file, made);
    EXPECT_THAT(file.damage(), IsEmpty());
  }

  scratch_folder folder;
  std::string path = folder / "trace";
  trace_writer writer = must(trace_writer::create(path));
};

void expect_everything_in(const std::string& path) {
  const trace_file file = must(trace_file::open(path));
  expect_same_trace(file, trace_of_everything());
  EXPECT_TRUE(file.run() == run_of_everything());
  EXPECT_EQ(file.jit_map(700), "700000000000 2 compiled\n");
  EXPECT_EQ(file.jit_map(701), "");
  EXPECT_THAT(file.damage(), IsEmpty());
}

template <typename Property>
void expect_property(Property property) {
  setenv("RC_PARAMS", "seed=1", 0);
  EXPECT_TRUE(rc::check(property));
}

record record_from(std::uint64_t a, std::uint64_t b) {
  if (b % 8 == 0) return gap{static_cast<gap_reason>(a % 8)};
  if (b % 8 == 1) return schedule{a, (b & 8) != 0, (b & 16) != 0};
  return branch{a, b, static_cast<branch_kind>((a ^ b) % 7)};
}

TEST_F(round_trip, keeps_every_record_event_and_fact) {
  write_everything(path);
  expect_everything_in(path);
}

// The sample is never written again: every later version must read it.
TEST(sample, of_version_1_opens_whole) {
  expect_everything_in(BTS_SOURCE_DIR "/tests/file/sample-v1.bts");
}

// Each three numbers are one batch: its thread, where in the pool it starts, and how it loops.
TEST_F(round_trip, keeps_any_records_in_any_batches) {
  expect_property([this](const std::vector<std::uint64_t>& pool,
                         const std::vector<std::uint64_t>& plan) {
    RC_PRE(!pool.empty());
    trace_writer out = must(trace_writer::create(path));
    made_trace made;
    for (int i = 0; i < 3; ++i) out.on_thread({made.add_thread({}, pool[0] >> 3).info.id});
    for (const made_thread& thread : made.all) out.on_records(thread.info.id, thread.oldest, {});
    for (std::size_t at = 0; at + 2 < plan.size(); at += 3) {
      made_thread& thread = made.all[plan[at] % 3];
      const std::size_t before = thread.records.size();
      for (std::size_t i = 0; i < plan[at + 2] % 200; ++i) {
        const std::size_t pick = plan[at + 1] + i % (plan[at + 2] % 7 + 1);
        thread.records.push_back(
            record_from(pool[pick % pool.size()], pool[pick / 2 % pool.size()]));
      }
      out.on_records(thread.info.id, thread.oldest + before,
                     std::span(thread.records).subspan(before));
      if (plan[at] % 16 == 5) must(out.checkpoint());
    }
    for (const made_thread& thread : made.all) out.on_thread(thread.info);
    must(out.finish());

    const trace_file file = must(trace_file::open(path));
    RC_ASSERT(threads_and_events(file) == threads_and_events(made));
    for (const made_thread& thread : made.all) {
      const history records = file.records(thread.info.id);
      const bool same =
          std::ranges::equal(records, std::vector(thread.records.rbegin(), thread.records.rend()));
      RC_ASSERT(same);
    }
    RC_ASSERT(file.damage().empty());
  });
}

TEST_F(round_trip, keeps_runs_of_every_length) {
  made_trace made;
  for (std::size_t length = 1; length < 140; ++length) {
    std::vector<record> records(length, branch{2, 1});
    made.add_thread(records);
    records.emplace_back(branch{3, 4});
    made.add_thread(records);
  }
  expect_saved_whole(made);
}

TEST_F(round_trip, keeps_more_distinct_records_than_a_chunk_can_number) {
  made_trace made;
  made.add_thread(wander(300'000, 200'000));
  expect_saved_whole(made);
}

TEST_F(round_trip, gives_random_access_across_chunks) {
  made_trace made;
  const auto& records = made.add_thread(wander(file::max_chunk_records + 5000, 3000), 123).records;
  writer.save(made);
  // The history outlives the file object.
  const history read = finish_and_open().records(thread_id{0});
  ASSERT_EQ(read.size(), records.size());
  for (std::size_t i = 0, index = 0; i < 2000; ++i, index = (index * 31 + 4999) % read.size())
    ASSERT_TRUE(read[index] == records[records.size() - 1 - index]) << index;
  EXPECT_TRUE(oldest_first(read) == records);
}

TEST_F(round_trip, keeps_more_chunks_than_one_index_lists) {
  made_trace made;
  for (unsigned i = 0; i < file::max_index_entries + 10; ++i) made.add_thread(wander(3, 5, i));
  expect_saved_whole(made);
}

TEST_F(round_trip, keeps_a_trace_without_threads) {
  expect_saved_whole({});
  EXPECT_TRUE(must(trace_file::open(path)).records(thread_id{3}).empty());
}

TEST_F(round_trip, stores_shared_code_once) {
  bytes noise;
  for (const record& each : wander(100'000, 1 << 30)) noise.push_back(each.to());
  const auto copy = std::make_shared<const code_copy>(code_copy{0x1000, noise});
  made_trace made;
  for (int i = 0; i < 20; ++i) made.add_thread(wander(1, 1)).events = {{0, code_saved{copy}}};
  writer.save(made);
  const trace_file file = finish_and_open();
  const auto copy_in = [&file](thread_id id) {
    return std::get<code_saved>(file.events(id)[0].what).copy;
  };
  EXPECT_EQ(copy_in(thread_id{0}), copy_in(thread_id{19}));
  EXPECT_TRUE(*copy_in(thread_id{19}) == *copy);
  EXPECT_LT(writer.bytes_written(), noise.size() + 10'000);
}

TEST_F(round_trip, tells_apart_objects_that_take_turns_at_one_address) {
  writer.on_thread({});
  code_copy place;
  for (place.address = 0; place.address < 3000; ++place.address)
    writer.on_event({}, {0, code_saved{{&place, [](const code_copy*) {}}}});
  const trace_file file = finish_and_open();
  ASSERT_EQ(file.events({}).size(), 3000U);
  std::uint64_t address = 0;
  for (const event& e : file.events({}))
    ASSERT_EQ(std::get<code_saved>(e.what).copy->address, address++);
}

TEST_F(round_trip, marks_skipped_records_and_refuses_repeated_ones) {
  const std::vector<record> one{branch{1, 2}};
  writer.on_thread({});
  writer.on_records({}, 10, one);
  writer.on_records({}, 12, one);
  trace_writer other = must(writer.duplicate());
  EXPECT_TRUE(oldest_first(finish_and_open().records({})) ==
              (std::vector<record>{one[0], gap{gap_reason::overwritten}, one[0]}));
  other.on_records({}, 12, one);
  ASSERT_FALSE(other.finish());
  EXPECT_EQ(other.status().error().code, error_code::invalid_argument);
}

TEST_F(round_trip, takes_bounded_memory_for_many_live_threads) {
  const auto allocated = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const std::vector<record> batch = wander(20'000, 10'000);
  constexpr std::uint32_t threads = 200;  // Their tables would take over 200 MiB.
  const std::size_t limit = allocated() + (80 << 20);
  for (std::uint32_t id = 0; id < threads; ++id) writer.on_thread({thread_id{id}});
  for (std::uint32_t turn = 0; turn < 2 * threads; ++turn) {
    writer.on_records(thread_id{turn % threads}, turn / threads * batch.size(), batch);
    ASSERT_LT(allocated(), limit);
  }
  const trace_file file = finish_and_open();
  for (const std::uint32_t id : {0U, threads / 2, threads - 1}) {
    EXPECT_EQ(file.records(thread_id{id}).size(), 2 * batch.size());
    EXPECT_TRUE(oldest_first(file.records(thread_id{id}).last(batch.size())) == batch);
  }
}

}  // namespace
}  // namespace bts::test
