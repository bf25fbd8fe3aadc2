// SPDX-License-Identifier: MIT
#include "maps/code_timeline.hpp"

#include <algorithm>

namespace bts {
namespace {

sequence_number earliest_place(const event& change) {
  const auto since = [&](const auto& what) {
    if constexpr (requires { what.uncertain_since; })
      return std::min(what.uncertain_since, change.sequence);
    else
      return change.sequence;
  };
  return std::visit(since, change.what);
}

}  // namespace

range_changes::range_changes(const std::vector<change>& changes) {
  for (const change& next : changes) bounds_.insert(bounds_.end(), {next.start, next.end});
  std::ranges::sort(bounds_);
  bounds_.erase(std::unique(bounds_.begin(), bounds_.end()), bounds_.end());
  nodes_.resize(2 * bounds_.size());

  const auto leaf = [&](std::uint64_t bound) -> std::size_t {
    return std::ranges::lower_bound(bounds_, bound) - bounds_.begin() + bounds_.size();
  };
  for (const change& next : changes) {
    for (std::size_t low = leaf(next.start), high = leaf(next.end); low < high;
         low /= 2, high /= 2) {
      if (low % 2 == 1) nodes_[low++].push_back(next.id);
      if (high % 2 == 1) nodes_[--high].push_back(next.id);
    }
  }
}

range_changes::neighbours range_changes::around(std::uint64_t address, number moment) const {
  neighbours found;
  const auto bound = std::ranges::upper_bound(bounds_, address);
  if (bound != bounds_.end()) found.same_until = *bound;
  if (bound == bounds_.begin()) return found;

  for (std::size_t node = bound - bounds_.begin() - 1 + bounds_.size(); node > 0; node /= 2) {
    const std::vector<number>& ids = nodes_[node];
    const auto next = std::ranges::lower_bound(ids, moment);
    if (next != ids.begin()) found.before = std::max(found.before.value_or(0), next[-1]);
    if (next != ids.end()) found.after = std::min(found.after.value_or(*next), *next);
  }
  return found;
}

code_timeline::code_timeline(std::span<const event> events, bool starts_32_bit)
    : events_(events), starts_32_bit_(starts_32_bit) {
  std::vector<range_changes::change> mappings, copies;
  for (moment index = 0; index < events.size(); ++index) {
    if (const code_mapping* mapping = mapping_of(index)) {
      mappings.push_back({mapping->start, mapping->end, index});
    } else if (const code_copy* copy = copy_of(index)) {
      copies.push_back({copy->address, copy->address + copy->contents.size(), index});
    } else if (const auto* unmapped = std::get_if<code_unmapped>(&events[index].what)) {
      mappings.push_back({unmapped->start, unmapped->end, index});
    } else if (std::holds_alternative<program_executed>(events[index].what)) {
      mappings.push_back({0, UINT64_MAX, index});
      executions_.push_back(index);
    }
  }
  mappings_ = range_changes(mappings);
  copies_ = range_changes(copies);
}

const code_mapping* code_timeline::mapping_of(std::optional<moment> index) const {
  const auto* mapped = index ? std::get_if<code_mapped>(&events_[*index].what) : nullptr;
  return mapped ? mapped->mapping.get() : nullptr;
}

const code_copy* code_timeline::copy_of(std::optional<moment> index) const {
  const auto* saved = index ? std::get_if<code_saved>(&events_[*index].what) : nullptr;
  return saved ? saved->copy.get() : nullptr;
}

code_timeline::moment code_timeline::moment_of(sequence_number sequence) const {
  return std::ranges::upper_bound(events_, sequence, {}, &event::sequence) - events_.begin();
}

// Narrows the state's validity to the time between the changes. Returns whether the later one may
// already have happened.
bool code_timeline::weigh(const range_changes::neighbours& changes, sequence_number sequence,
                          code_state& state) const {
  state.same_until = std::min(state.same_until, changes.same_until);
  if (changes.before)
    state.valid = overlap(state.valid, {events_[*changes.before].sequence, UINT64_MAX});
  if (!changes.after) return false;

  const event& next = events_[*changes.after];
  const sequence_number since = earliest_place(next);
  const bool is_uncertain = since <= sequence && sequence < next.sequence;
  state.valid = overlap(
      state.valid, is_uncertain ? sequence_range{since, next.sequence} : sequence_range{0, since});
  state.ambiguous |= is_uncertain;
  return is_uncertain;
}

code_state code_timeline::state_at(std::uint64_t address, moment now,
                                   sequence_number sequence) const {
  code_state state{.is_32_bit = starts_32_bit_};
  if (const auto next = std::ranges::lower_bound(executions_, now); next != executions_.begin())
    state.is_32_bit = std::get<program_executed>(events_[next[-1]].what).is_32_bit;

  // Where nothing was known to be, code that may already have come is the best answer.
  range_changes::neighbours mapped = mappings_.around(address, now);
  if (weigh(mapped, sequence, state) && !mapping_of(mapped.before) && mapping_of(mapped.after)) {
    now = *mapped.after + 1;
    mapped = mappings_.around(address, now);
  }
  state.mapping = mapping_of(mapped.before);
  if (!state.mapping) return state;

  range_changes::neighbours saved = copies_.around(address, now);
  if (saved.before < mapped.before) saved.before.reset();
  if (mapped.after && saved.after > mapped.after) saved.after.reset();
  if (!saved.before && saved.after &&
      std::get<code_saved>(events_[*saved.after].what).since_mapped) {
    saved = copies_.around(address, *saved.after + 1);
    state.same_until = std::min(state.same_until, saved.same_until);
    state.valid = overlap(state.valid, {0, events_[*saved.before].sequence});
    state.copy = copy_of(saved.before);
    return state;
  }
  const bool may_be_later_copy = weigh(saved, sequence, state);
  state.copy = copy_of(may_be_later_copy && !saved.before ? saved.after : saved.before);
  return state;
}

code_state code_timeline::at(std::uint64_t address, sequence_number sequence) const {
  return state_at(address, moment_of(sequence), sequence);
}

code_state code_timeline::at_target(std::uint64_t address, sequence_number sequence) const {
  const code_state before = at(address, sequence);
  if (contains(before.valid, sequence + 1)) return before;

  // Only what was announced before the thread was next diverted describes the target.
  moment now = moment_of(sequence);
  while (
      now < events_.size() && events_[now].sequence == sequence + 1 &&
      (mapping_of(now) || copy_of(now) || std::holds_alternative<code_unmapped>(events_[now].what)))
    ++now;
  code_state after = state_at(address, now, sequence);
  if (!after.mapping) after = before;
  after.ambiguous |= before.ambiguous;
  after.valid = {sequence, sequence + 1};
  return after;
}

std::optional<code_timeline::removal> code_timeline::last_removal(std::uint64_t address,
                                                                  sequence_number sequence) const {
  const event* unmapped = nullptr;
  for (moment now = moment_of(sequence);;) {
    const std::optional<moment> change = mappings_.around(address, now).before;
    if (mapping_of(change) && unmapped)
      return removal{state_at(address, now, unmapped->sequence), unmapped};
    if (!change || !std::holds_alternative<code_unmapped>(events_[*change].what))
      return std::nullopt;
    unmapped = &events_[*change];
    now = *change;
  }
}

}  // namespace bts
