// SPDX-License-Identifier: MIT
#include <algorithm>
#include <optional>
#include <ranges>

#include <bts/call_stack.hpp>
#include <bts/slow_call.hpp>

namespace bts {
namespace {

// The newest record is the return, which ends a call together with those that it made by a jump.
std::optional<sequence_number> entry_by_stack(resolver& code, const fired_trigger& fired,
                                              sequence_range before_return) {
  std::optional<sequence_number> entry;
  const stack_snapshot stack = stack_after(code, fired.thread, before_return);
  for (const call_frame& frame : stack.frames | std::views::reverse) {
    if (frame.origin != frame_origin::inferred && frame.entry->address == fired.address)
      entry = frame.since;
    if (frame.origin != frame_origin::tail_call) break;
  }
  return entry;
}

}  // namespace

time_breakdown breakdown_of(resolver& code, const fired_trigger& slow_call) {
  const sequence_range held = code.source().records(slow_call.thread).range();
  const sequence_number last =
      std::max(std::min(slow_call.sequence, held.total), held.oldest + 1) - 1;
  std::optional<sequence_number> first = entry_by_stack(code, slow_call, {held.oldest, last});
  if (!first) {
    const sequence_number by_time = times_of(code.source(), slow_call.thread)
                                        .sequence_at(slow_call.time_ns - slow_call.duration_ns);
    first = by_time > held.oldest ? std::min(by_time - 1, last) : 0;
  }
  return {code, slow_call.thread, *first, last};
}

}  // namespace bts
