// SPDX-License-Identifier: MIT
#include "sources/tripwires.hpp"

#include "sources/traced_thread.hpp"

namespace bts {

result<void> tripwire_table::add(std::uint64_t address, const tripwire& wire) {
  const bool had_breakpoint = space_.breakpoints.contains(address);
  BTS_TRY(space_.breakpoints.add(address));
  const auto [entry, is_new] = wires_.try_emplace(address);
  tripwire& known = entry->second;
  if (is_new) known.is_breakpoint_too = had_breakpoint;
  if ((wire.roles & ~known.roles) == 0) return {};
  known.roles |= wire.roles;
  known.is_go |= wire.is_go;
  if (!known.point) known.point = wire.point;
  times_calls_ |= (wire.roles & tripwire::starts_call) != 0;
  if (space_.extension) space_.extension->breakpoint_added(address);
  retranslate(address);
  return {};
}

void tripwire_table::remove(address_range range) {
  const auto first = wires_.lower_bound(range.start);
  const auto last = wires_.lower_bound(range.end);
  if (first == last) return;
  timer.forget(range);
  for (auto each = first; each != last; each = wires_.erase(each)) {
    // This fails if the code is gone. A trap that stays is one more stop, and no more than that.
    if (!each->second.is_breakpoint_too) (void)space_.breakpoints.remove(each->first);
    retranslate(each->first);
  }
}

void tripwire_table::inherit(const tripwire_table& parent) {
  limit_cycles = parent.limit_cycles;
  bool has_all = true;
  for (const auto& [address, wire] : parent.wires_)
    has_all &= static_cast<bool>(add(address, wire));
  if (has_all) timer.take_sites_of(parent.timer);
}

bool tripwire_table::share_with_breakpoint(std::uint64_t address, bool shared) {
  const auto found = wires_.find(address);
  if (found == wires_.end()) return false;
  found->second.is_breakpoint_too = shared;
  retranslate(address);
  return true;
}

const tripwire* tripwire_table::find(std::uint64_t address) const {
  const auto found = wires_.find(address);
  return found != wires_.end() ? &found->second : nullptr;
}

std::optional<inline_tripwire> tripwire_table::find_inline(std::uint64_t address) const {
  const tripwire* wire = find(address);
  if (wire == nullptr || wire->is_breakpoint_too || (wire->roles & tripwire::fires) != 0 ||
      timer.shared_address() == 0) {
    return std::nullopt;
  }
  return inline_tripwire{address, wire->roles, wire->is_go, timer.shared_address(), limit_cycles};
}

void tripwire_table::share_table(call_table& shared, std::uint64_t address) {
  timer.move_to(shared, address);
  for (const auto& [wired, wire] : wires_) retranslate(wired);
}

void tripwire_table::retranslate(std::uint64_t address) const {
  if (space_.extension) space_.extension->code_changed({address, address + 1});
}

}  // namespace bts
