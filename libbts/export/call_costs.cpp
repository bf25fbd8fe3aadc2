// SPDX-License-Identifier: MIT
#include "export/call_costs.hpp"

#include <bit>

namespace bts::exporting {

std::size_t call_costs::pair_hash::operator()(const place_pair& key) const noexcept {
  return std::bit_cast<std::size_t>(key.first) * 31 + std::bit_cast<std::size_t>(key.second);
}

void call_costs::note_length(const range_count& range, std::size_t instructions) {
  if (!range.ends_in_branch) return;
  // Code that was rewritten gives several ranges with the same ends. The last one stands for all.
  line_length& length = lengths_[{range.first, range.last}];
  if (length.range != &range) length = {&range, 0};
  length.instructions += instructions;
}

void call_costs::on_branch(call_stack /*stack*/, const resolved_branch& taken) {
  const auto length = lengths_.find({line_start_, taken.from});
  spent_.instructions += length == lengths_.end() ? 1 : length->second.instructions;
  ++spent_.branches;
  line_start_ = taken.to;
}

void call_costs::on_enter(call_stack stack, sequence_number /*now*/, bool resumed) {
  const call_frame& frame = stack.back();
  if (frame.origin == frame_origin::signal && !resumed) line_start_ = frame.entry;
  if (stack.size() == 1) return open_.push_back({no_caller, spent_});
  const place* site = frame.call_site ? frame.call_site : stack[stack.size() - 2].entry;
  const auto [known, is_new] = total_by_call_.try_emplace({site, frame.entry}, totals_.size());
  if (is_new) totals_.push_back({site, frame.entry});
  if (is_new || !resumed) ++totals_[known->second].calls;
  open_.push_back({known->second, spent_});
}

void call_costs::on_leave(call_stack stack, sequence_number /*now*/, frame_end /*why*/) {
  if (stack.back().origin == frame_origin::signal) line_start_ = stack.back().call_site;
  const auto [total, at_entry] = open_.back();
  open_.pop_back();
  if (total == no_caller) return;
  totals_[total].inclusive.instructions += spent_.instructions - at_entry.instructions;
  totals_[total].inclusive.branches += spent_.branches - at_entry.branches;
}

}  // namespace bts::exporting
