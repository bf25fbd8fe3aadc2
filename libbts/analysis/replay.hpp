// SPDX-License-Identifier: MIT
// Going through a thread's records and events in the order in which they happened.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include <bts/trace.hpp>

namespace bts {

// Calls on_records(first, span) and on_event(event) for the part of a thread within `wanted`,
// with the events at both of its ends.
template <typename Visitor>
void replay(const trace& source, thread_id thread, sequence_range wanted, Visitor& visitor) {
  constexpr std::size_t batch_records = 4096;
  const history records = source.records(thread).slice(wanted);
  const sequence_range range = records.range();
  const std::span<const event> events = source.events(thread);
  auto next = std::ranges::lower_bound(events, range.oldest, {}, &event::sequence);
  std::vector<record> buffer(std::min(batch_records, records.size()));

  for (sequence_number now = range.oldest;;) {
    for (; next != events.end() && next->sequence <= now; ++next) visitor.on_event(*next);
    if (now == range.total) return;
    const sequence_number stop = next == events.end() ? range.total : next->sequence;
    const std::size_t room = std::min(stop - now, batch_records - now % batch_records);
    const auto batch = records.read(now, std::span(buffer).first(std::min(room, buffer.size())));
    visitor.on_records(now, std::span<const record>(batch));
    now += batch.size();
  }
}

// How an event cuts the straight line of execution.
struct line_cut {
  std::optional<std::uint64_t> end;  // The first instruction that did not run.
  std::optional<std::uint64_t> next_start;
};

// Nothing for an event that leaves the line whole.
std::optional<line_cut> cut_by(const event& happened);

inline bool loses_branches(const record& entry) {
  const std::optional<gap> missing = entry.as_gap();
  return missing && missing->reason != gap_reason::schedule_lost;
}

}  // namespace bts
