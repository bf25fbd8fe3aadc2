// SPDX-License-Identifier: MIT
// Times and system calls, from marks that are made by hand.
#include <sys/syscall.h>

#include <cerrno>

#include <bts/time.hpp>

#include "capi/boundary.hpp"
#include "capi/support.hpp"

namespace bts::capi_test {
namespace {

TEST(c_times, give_moments_waits_and_system_calls) {
  const auto file = trace_file::open(BTS_SOURCE_DIR "/tests/file/sample-v1.bts");
  ASSERT_TRUE(file);
  const thread_id thread = file->threads().front().id;
  const auto number = static_cast<uint32_t>(thread);
  bts_times* times = nullptr;
  const bts_trace timeless{&*file};
  EXPECT_EQ(failure_of(bts_times_open(&timeless, number, &times)), BTS_ERROR_NOT_FOUND);

  const time_mark marks[] = {{.sequence = 1, .time_ns = 1000, .is_at_branch = true},
                             {.sequence = 9, .time_ns = 9000, .is_at_branch = true}};
  const timed_syscall calls[] = {{.sequence = 4,
                                  .start_ns = 2000,
                                  .end_ns = 7000,
                                  .number = SYS_read,
                                  .result = -EBADF,
                                  .arguments = {1, 2, 3, 4, 5, 6}}};
  const auto timed = with_times(*file, {{thread, thread_times(marks, calls)}});
  const bts_trace source{timed.get()};
  ASSERT_TRUE(succeeds(bts_times_open(&source, number, &times)));

  bts_moment moments[3];
  ASSERT_TRUE(succeeds(bts_times_read(times, 8, -4, moments, 3)));
  EXPECT_EQ(moments[0].ns, 9000U);
  EXPECT_EQ(moments[1].earliest_ns, 7000U);
  EXPECT_EQ(moments[1].latest_ns, 9000U);
  EXPECT_EQ(moments[2].ns, 1000U);
  uint64_t sequence = 0;
  ASSERT_TRUE(succeeds(bts_times_sequence_at(times, 5000, &sequence)));
  EXPECT_EQ(sequence, 4U);

  bts_time_spent spent{.size = sizeof spent};
  EXPECT_EQ(failure_of(bts_times_spent(times, 8, 0, &spent)), BTS_ERROR_INVALID_ARGUMENT);
  ASSERT_TRUE(succeeds(bts_times_spent(times, 0, 8, &spent)));
  EXPECT_EQ(spent.running_ns, 3000U);
  EXPECT_EQ(spent.system_call_ns, 5000U);

  std::string seen;
  const auto note = [](const bts_system_call* call, void* text) {
    *static_cast<std::string*>(text) += std::string(call->name) + " " +
                                        std::to_string(call->arguments[5]) + " " +
                                        std::to_string(call->result);
    return true;
  };
  ASSERT_TRUE(succeeds(bts_times_system_calls(times, 0, 4, note, &seen)));
  ASSERT_TRUE(succeeds(bts_times_system_calls(times, 4, UINT64_MAX, note, &seen)));
  EXPECT_EQ(seen, "read 6 -9");
  bts_times_free(times);
}

}  // namespace
}  // namespace bts::capi_test
