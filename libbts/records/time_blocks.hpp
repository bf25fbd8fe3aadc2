// SPDX-License-Identifier: MIT
// A thread's marks and system calls as they are held: in blocks, which a ring drops and a file
// loads one at a time.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include <bts/time.hpp>

namespace bts {

struct time_block {
  time_spent spent_before;       // Up to its first mark.
  std::vector<time_mark> marks;  // Never empty.
  // Each is in the block that has the mark of its end. One that has not returned may appear again,
  // with the same start, as the first of a later block: that one then replaces it.
  std::vector<timed_syscall> calls;
};

// In order, and never changed. Blocks may be missing between them.
class time_blocks {
 public:
  virtual ~time_blocks() = default;
  [[nodiscard]] virtual std::size_t size() const = 0;
  // The sequence number of the block's first mark.
  [[nodiscard]] virtual sequence_number first_sequence(std::size_t index) const = 0;
  // Null if it is damaged.
  [[nodiscard]] virtual std::shared_ptr<const time_block> load(std::size_t index) const = 0;
};

using time_block_list = std::vector<std::shared_ptr<const time_block>>;

inline constexpr std::size_t max_block_marks = 4096;

// Both lists are in order. `spent` is that up to the first mark, and becomes that up to the last.
time_block_list split_into_blocks(std::span<const time_mark> marks,
                                  std::span<const timed_syscall> calls, time_spent& spent);

thread_times times_in(time_block_list blocks);

// Without what came after record `end` was made.
thread_times times_until(const thread_times& whole, sequence_number end);

// Adds the time from one mark to the next.
inline void add_interval(time_spent& spent, const time_mark& from, const time_mark& to) {
  const std::uint64_t length = to.time_ns - from.time_ns;
  switch (from.sequence == to.sequence ? from.then : activity::running) {
    case activity::system_call:
      spent.system_call_ns += length;
      break;
    case activity::stopped:
      spent.stopped_ns += length;
      break;
    case activity::stalled:
      spent.stalled_ns += length;
      break;
    default:
      spent.running_ns += length;
  }
}

// Makes `mark` fit to follow `last`.
inline void keep_in_order(const time_mark& last, time_mark& mark) {
  if (mark.sequence < last.sequence) mark.sequence = last.sequence;
  if (mark.time_ns < last.time_ns) mark.time_ns = last.time_ns;
}

}  // namespace bts
