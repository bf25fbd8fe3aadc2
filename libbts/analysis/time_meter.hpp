// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include <bts/time.hpp>

namespace bts {

// Hands out, piece by piece, the time that a thread took to make some of its records: from the
// record before the first to the last or, if the range reaches further, to the thread's end.
class time_meter {
 public:
  time_meter(const trace& source, thread_id thread, sequence_range range = all_sequences)
      : times_(times_of(source, thread)), held_(source.records(thread).range()) {
    const sequence_number first = std::clamp(range.oldest, held_.oldest, held_.total);
    last_ = std::clamp(std::max<sequence_number>(range.total, 1) - 1, first > 0 ? first - 1 : 0,
                       held_.total);
    // Record 0 has none before it. The count starts from nothing there, unless marks were dropped.
    read_ = times_.spent_until(first > 0 ? first - 1 : 0);
    if (first == 0 && read_.total_ns() <= times_.time_of(0).ns - times_.begin_ns()) read_ = {};
  }

  [[nodiscard]] bool has_times() const { return !times_.empty(); }

  // The time from the previous reading to record `now`.
  time_spent advance(sequence_number now) {
    const time_spent spent = times_.spent_until(std::min(now, last_));
    // Only the marks of a damaged file go backwards.
    if (spent.running_ns < read_.running_ns || spent.system_call_ns < read_.system_call_ns ||
        spent.stopped_ns < read_.stopped_ns || spent.stalled_ns < read_.stalled_ns)
      return {};
    return spent - std::exchange(read_, spent);
  }
  // The latest reading. Only differences mean anything.
  [[nodiscard]] std::uint64_t reading_ns() const { return read_.total_ns(); }

  // How far the time of record `now` may be off.
  [[nodiscard]] std::uint64_t doubt_ns(sequence_number now) const {
    const moment when = times_.time_of(std::min(now, last_));
    if (when.latest_ns == end_of_time) return 0;
    return std::max(when.latest_ns - when.ns, when.ns - when.earliest_ns);
  }

 private:
  thread_times times_;
  sequence_range held_;
  sequence_number last_ = 0;
  time_spent read_;
};

// A whole run may have very many marks and system calls. This calls `visit` with one part of
// `range` after another. The last part includes what came after the newest record, if `range` does.
void for_each_part(sequence_range range, sequence_range held, auto visit) {
  constexpr std::uint64_t records_at_once = 1 << 18;
  sequence_number next = std::max(range.oldest, held.oldest);
  for (const sequence_number end = std::min(range.total, held.total + 1); next < end;) {
    const sequence_number first = std::exchange(next, std::min(end, next + records_at_once));
    visit(sequence_range{first, next});
  }
}

}  // namespace bts
