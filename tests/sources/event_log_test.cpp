// SPDX-License-Identifier: MIT
#include "session/event_log.hpp"

#include <gtest/gtest.h>

namespace bts {
namespace {

event mapped_at(sequence_number when, std::uint64_t start) {
  return {when, code_mapped{std::make_shared<code_mapping>(code_mapping{start, start + 0x1000})}};
}

TEST(event_log, stays_small_and_keeps_what_later_records_depend_on) {
  constexpr sequence_number last = 100000;
  event_log log;
  log.append(mapped_at(0, 0x1000));
  log.append({1, program_executed{}});
  log.append(mapped_at(2, 0x2000));
  log.append(mapped_at(3, 0x3000));
  log.append({4, code_unmapped{0x3000, 0x4000}});
  for (sequence_number now = 10; now < last; now += 2) {
    log.append(mapped_at(now, 0x8000));
    log.append({now + 1, signal_returned{}});
    log.make_room(now - 10);
  }

  ASSERT_LE(log.all().size(), 4096U);
  std::vector<sequence_number> early;
  for (const event& kept : log.all()) {
    if (kept.sequence < last - 5000) early.push_back(kept.sequence);
  }
  EXPECT_EQ(early, (std::vector<sequence_number>{1, 2, 3, 4}));
  EXPECT_EQ(log.all()[log.all().size() - 10].sequence, last - 10);
}

}  // namespace
}  // namespace bts
