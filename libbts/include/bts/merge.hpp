// SPDX-License-Identifier: MIT
// The records and events of several threads in one order, by their times.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

#include <bts/export.h>
#include <bts/time.hpp>
#include <bts/timeline.hpp>

namespace bts {

struct thread_line {
  thread_id thread{};
  timeline items;  // All or part of the thread's.
};

// Only the library makes these, and later versions may add fields at the end.
struct merged_item {
  std::size_t line = 0;  // The index of its thread_line.
  timeline::item item;
  moment when;
  // False if a record of another thread may belong on the other side of this one. An event only has
  // the bounds of the records around it, so events are placed by their estimates and never judged.
  bool is_order_certain = true;
  bool begins_stretch = true;  // See merge_order.
};

// A *stretch* is a thread's items from one mark to the next. Nothing is known of the order of two
// stretches that overlap, so there is little to be gained from shuffling them together.
enum class merge_order : std::uint8_t {
  by_item,     // Strictly by the estimated times.
  by_stretch,  // Stretches stay whole, and are in the order of the first item that is visited.
};

enum class time_direction : std::uint8_t { oldest_first, newest_first };

// Visits each item once, for as long as `visit` returns true. Each thread's own order is kept, and
// no record comes on the wrong side of one that certainly preceded it. The items of a thread that
// has no marks count as the oldest, and as uncertain.
BTS_API void merge_timelines(const trace& source, std::span<const thread_line> lines,
                             merge_order order, time_direction direction,
                             const std::function<bool(const merged_item&)>& visit);

}  // namespace bts
