// SPDX-License-Identifier: MIT
// Times are interpolated between marks, and are read from a file as they were written.
#include <algorithm>
#include <fstream>
#include <random>
#include <vector>

#include <gmock/gmock.h>

#include <bts/time.hpp>

#include "file/file_times.hpp"
#include "file/made_trace.hpp"
#include "file/scratch_folder.hpp"
#include "file/time_codec.hpp"

namespace bts::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr sequence_number timed_records = 40'000;

// Several blocks of every kind of mark, and of calls. The last call has not returned.
thread_times varied_times() {
  std::mt19937_64 random(5);
  std::vector<time_mark> marks;
  std::vector<timed_syscall> calls;
  std::uint64_t now = 1'000'000;
  for (sequence_number at = 0; at < timed_records; at += random() % 6) {
    marks.push_back({at, now += 1 + random() % 5000, static_cast<activity>(random() % 4),
                     random() % 2 == 0, static_cast<std::uint32_t>(random() >> random() % 64)});
    if (random() % 4 != 0) continue;
    calls.push_back({at,
                     now + 1,
                     now + 70,
                     static_cast<int>(random() % 400) - 1,
                     random() % 2 == 0,
                     true,
                     static_cast<std::int64_t>(random()),
                     {random(), 2, 3, 4, 5, random()}});
    now += 70;
  }
  calls.push_back({timed_records, now + 10, now + 900, 202, false, false});
  return thread_times(marks, calls);
}

void save_with_times(const thread_times& times, const std::string& path,
                     std::size_t records = timed_records) {
  made_trace made;
  made.add_thread(wander(records, 20));
  trace_writer writer = must(trace_writer::create(path));
  writer.save(*with_times(made, {{thread_id{}, times}}));
  must(writer.finish());
}

void expect_same_times(const thread_times& actual, const thread_times& expected) {
  EXPECT_TRUE(actual.marks() == expected.marks());
  EXPECT_TRUE(actual.system_calls() == expected.system_calls());
  EXPECT_EQ(actual.unfinished_call(), expected.unfinished_call());
  for (sequence_number at = timed_records + 2; at-- > 0;) {
    ASSERT_EQ(actual.time_of(at), expected.time_of(at)) << at;
    ASSERT_EQ(actual.spent_until(at), expected.spent_until(at)) << at;
  }
}

TEST(times, are_interpolated_between_marks) {
  const time_mark marks[] = {{0, 1000}, {13, 9000, activity::running, true, 5}};
  const timed_syscall call{9, 2000, 7000};
  const thread_times times(marks, {&call, 1});
  EXPECT_EQ(times.time_of(0), (moment{1100, 1000, 2000}));
  EXPECT_EQ(times.time_of(8), (moment{1900, 1000, 2000}));
  EXPECT_EQ(times.time_of(9), (moment{7500, 7000, 9005}));
  EXPECT_EQ(times.time_of(12), (moment{9000, 9000, 9005}));
  EXPECT_EQ(times.time_of(13), (moment{9000, 9000, end_of_time}));
  EXPECT_EQ(times.spent_until(9) - times.spent_until(8), (time_spent{600, 5000}));
  EXPECT_EQ(times.sequence_at(5000), 9U);
}

TEST(times, never_go_backwards_and_add_up_across_blocks) {
  const thread_times times = varied_times();
  ASSERT_GT(times.blocks()->size(), 3U);
  for (sequence_number at = 1; at <= timed_records; ++at) {
    ASSERT_LE(times.time_of(at - 1).ns, times.time_of(at).ns) << at;
    ASSERT_EQ(times.spent_until(at).total_ns(), times.time_of(at).ns - times.begin_ns()) << at;
  }
  std::size_t calls = 0;
  for (sequence_number at = 0; at <= timed_records; ++at)
    calls += times.system_calls({at, at + 1}).size();
  EXPECT_EQ(calls, times.system_calls().size());
}

TEST(times, survive_saving_and_copying) {
  const scratch_folder folder;
  const thread_times times = varied_times();
  save_with_times(times, folder / "first");
  const trace_file first = must(trace_file::open(folder / "first"));
  expect_same_times(times_of(first, {}), times);
  EXPECT_EQ(times_of(first, {}).unfinished_call()->number, 202);
  EXPECT_THAT(first.damage(), IsEmpty());

  trace_writer writer = must(trace_writer::create(folder / "second"));
  writer.copy(first);
  must(writer.finish());
  expect_same_times(times_of(must(trace_file::open(folder / "second")), {}), times);
}

TEST(times, that_are_saved_again_replace_the_earlier_ones) {
  const scratch_folder folder;
  made_trace made;
  made.add_thread(wander(timed_records, 20));
  const time_mark few[] = {{0, 5}, {7, 50}};
  trace_writer writer = must(trace_writer::create(folder / "trace"));
  writer.save(*with_times(made, {{thread_id{}, varied_times()}}));
  writer.save_evidence(*with_times(made, {{thread_id{}, thread_times(few)}}), {});
  must(writer.finish());
  EXPECT_THAT(times_of(must(trace_file::open(folder / "trace")), {}).marks(),
              testing::ElementsAreArray(few));
}

TEST(times, end_where_the_records_do) {
  const scratch_folder folder;
  save_with_times(varied_times(), folder / "trace", 9000);
  EXPECT_TRUE(times_of(must(trace_file::open(folder / "trace")), {}).marks() ==
              varied_times().marks({0, 9001}));
}

TEST(times, are_absent_from_earlier_files) {
  EXPECT_TRUE(
      times_of(must(trace_file::open(BTS_SOURCE_DIR "/tests/file/sample-v1.bts")), {}).empty());
}

TEST(times, keep_their_bounds_across_a_damaged_chunk) {
  const scratch_folder folder;
  const thread_times whole = varied_times();
  save_with_times(whole, folder / "trace");
  file::chunk_reader chunks = must(file::chunk_reader::open(folder / "trace"));
  const auto groups = file::group_times(chunks.locate_chunks(), 1 << 30, chunks.damage());
  std::fstream(folder / "trace").seekp(groups.at({}).at(1).end() - 20) << "damage";

  const trace_file opened = must(trace_file::open(folder / "trace"));
  const thread_times times = times_of(opened, {});
  EXPECT_EQ(times.marks().size(), whole.marks().size() - max_block_marks);
  for (sequence_number at = 0; at < timed_records; ++at) {
    ASSERT_LE(times.time_of(at).earliest_ns, whole.time_of(at).ns) << at;
    ASSERT_GE(times.time_of(at).latest_ns, whole.time_of(at).ns) << at;
  }
  EXPECT_THAT(opened.damage(), Contains(HasSubstr("times of thread")));
}

TEST(times, that_would_expand_too_far_are_left_out) {
  const file::chunk_location chunk{0, {.type = file::chunk_type::times, .plain_size = 400}};
  file::damage_log damage;
  EXPECT_EQ(file::group_times(std::vector(5, chunk), 1000, damage).at({}).size(), 2U);
  EXPECT_THAT(damage.sentences(), Contains(HasSubstr("too large")));
}

TEST(times, decode_in_order_or_not_at_all_whatever_the_bytes) {
  const time_mark marks[] = {{10, 1000}, {13, 9000, activity::stopped, true, 5}};
  const timed_syscall call{11, 2000, 7000};
  bytes sound;
  for (const bytes& part : file::encode_times(*thread_times(marks, {&call, 1}).blocks()->load(0)))
    sound.insert(sound.end(), part.begin(), part.end());
  std::mt19937 random(3);
  unsigned accepted = 0;
  for (int round = 0; round < 20'000; ++round) {
    bytes changed = sound;
    changed.insert(changed.begin() + random() % changed.size(), random() % 10, 0xff);
    changed[random() % changed.size()] = random();
    const auto block = file::decode_times(changed, 10, 100);
    if (!block) continue;
    ++accepted;
    ASSERT_TRUE(std::ranges::is_sorted(block->marks, {}, &time_mark::sequence));
    ASSERT_TRUE(std::ranges::is_sorted(block->marks, {}, &time_mark::time_ns));
    ASSERT_LE(block->marks.back().sequence, 100U);
    for (const timed_syscall& each : block->calls) ASSERT_LE(each.start_ns, each.end_ns);
  }
  EXPECT_GT(accepted, 0U);
}

}  // namespace
}  // namespace bts::test
