// SPDX-License-Identifier: MIT
// Each way through a timeline is compared with a list that was written as the trace was.
#include <algorithm>
#include <random>
#include <ranges>

#include <gtest/gtest.h>

#include <bts/timeline.hpp>

#include "analysis/built_trace.hpp"

namespace bts::test {
namespace {

// Each record and each event carries a serial number as its `from`.
using serials = std::vector<std::uint64_t>;

std::uint64_t serial_of(const timeline::item& item) {
  return item.happened ? std::get<pc_moved>(item.happened->what).from : item.entry.from();
}

serials serials_of(auto&& items) {
  serials found;
  for (const timeline::item& item : items) found.push_back(serial_of(item));
  return found;
}

struct serial_collector {
  void on_records(sequence_number first, std::span<const record> records) {
    for (const record& entry : records) {
      EXPECT_EQ(entry.to(), first++);
      found.push_back(entry.from());
    }
  }
  void on_event(const event& happened) { found.push_back(std::get<pc_moved>(happened.what).from); }
  serials found;
};

// The parameter is how many items are written. The ring holds 8192 records.
class timelines : public testing::TestWithParam<int> {
 protected:
  struct written_item {
    std::uint64_t serial;
    sequence_number sequence;
    bool is_event;
  };

  timelines() {
    for (int serial = 0; serial < GetParam(); ++serial) {
      const bool is_event = random() % (GetParam() > 100 ? 500 : 2) == 0;
      written.push_back({static_cast<std::uint64_t>(serial), run.now(), is_event});
      if (is_event)
        run.happen(pc_moved{written.back().serial});
      else
        run.go(serial, run.now());
    }
    line = timeline(run, only_thread);
    std::erase_if(written, [this](const written_item& item) {
      return !item.is_event && item.sequence < line.range().oldest;
    });
  }

  serials written_if(auto is_wanted) const {
    serials found;
    for (const written_item& item : written)
      if (is_wanted(item)) found.push_back(item.serial);
    return found;
  }

  static void expect_every_way(const timeline& part, serials wanted) {
    EXPECT_EQ(serials_of(part), wanted);
    serial_collector collector;
    part.replay(collector);
    EXPECT_EQ(collector.found, wanted);
    std::ranges::reverse(wanted);
    EXPECT_EQ(serials_of(part | std::views::reverse), wanted);
  }

  std::mt19937 random{static_cast<unsigned>(GetParam())};
  built_trace run{8192};
  std::vector<written_item> written;
  timeline line;
};

TEST_P(timelines, hold_everything_in_order) {
  expect_every_way(line, written_if([](const written_item&) { return true; }));
}

TEST_P(timelines, slice_with_the_events_at_both_ends) {
  for (int round = 0; round < 8; ++round) {
    const sequence_number oldest = line.range().oldest + random() % (line.range().size() + 1);
    const sequence_number total = oldest + random() % (line.range().total - oldest + 1);
    expect_every_way(line.slice({oldest, total}), written_if([&](const written_item& item) {
                       return item.sequence >= oldest && item.sequence < total + item.is_event;
                     }));
  }
}

TEST_P(timelines, start_from_any_sequence_number) {
  for (int round = 0; round < 8; ++round) {
    const sequence_number start = random() % (run.now() + 3);
    const timeline::iterator middle = line.lower_bound(start);
    EXPECT_EQ(serials_of(std::ranges::subrange(middle, line.end())),
              written_if([&](const written_item& item) { return item.sequence >= start; }));
    EXPECT_EQ(serials_of(std::ranges::subrange(line.begin(), middle)),
              written_if([&](const written_item& item) { return item.sequence < start; }));
  }
}

TEST_P(timelines, split_at_any_event) {
  for (const event& happened : line.events()) {
    const std::uint64_t serial = std::get<pc_moved>(happened.what).from;
    EXPECT_EQ((*line.find(happened)).happened, &happened);
    expect_every_way(line.before(happened),
                     written_if([&](const written_item& item) { return item.serial < serial; }));
    expect_every_way(line.after(happened),
                     written_if([&](const written_item& item) { return item.serial > serial; }));
  }
}

INSTANTIATE_TEST_SUITE_P(sizes, timelines, testing::Values(0, 1, 2, 3, 4, 9, 60, 10'000));

}  // namespace
}  // namespace bts::test
