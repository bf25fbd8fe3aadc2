// SPDX-License-Identifier: MIT
#include "process/breakpoints.hpp"

#include "support/errors.hpp"

namespace bts {

result<void> breakpoint_table::add(std::uint64_t address) {
  if (contains(address)) return {};
  const auto original = memory_.read_value<std::uint8_t>(address);
  if (!original) {
    return make_error(error_code::not_found, "can't set a breakpoint at unmapped " + hex(address));
  }
  if (planted_) BTS_TRY(memory_.write_value(address, int3_opcode));
  originals_[address] = *original;
  return {};
}

result<void> breakpoint_table::remove(std::uint64_t address) {
  if (!contains(address)) {
    return make_error(error_code::not_found, "there is no breakpoint at " + hex(address));
  }
  auto restored = set_armed(address, false);
  originals_.erase(address);
  return restored;
}

std::vector<std::uint64_t> breakpoint_table::addresses() const {
  std::vector<std::uint64_t> all;
  all.reserve(originals_.size());
  for (const auto& [address, original] : originals_) all.push_back(address);
  return all;
}

void breakpoint_table::forget(address_range range) {
  originals_.erase(originals_.lower_bound(range.start), originals_.lower_bound(range.end));
}

void breakpoint_table::clear_from(const process_memory& copy) const {
  if (!planted_) return;
  for (const auto& [address, original] : originals_) (void)copy.write_value(address, original);
}

result<void> breakpoint_table::set_armed(std::uint64_t address, bool armed) const {
  if (!planted_) return {};
  return memory_.write_value(address, armed ? int3_opcode : originals_.at(address));
}

std::span<std::uint8_t> breakpoint_table::read(std::uint64_t address,
                                               std::span<std::uint8_t> out) const {
  out = memory_.read(address, out);
  if (!planted_) return out;
  for (auto it = originals_.lower_bound(address);
       it != originals_.end() && it->first - address < out.size(); ++it) {
    out[it->first - address] = it->second;
  }
  return out;
}

result<void> breakpoint_table::write(std::uint64_t address, std::span<const std::uint8_t> data) {
  if (!planted_) return memory_.write(address, data);
  bytes armed(data.begin(), data.end());
  for (auto it = originals_.lower_bound(address);
       it != originals_.end() && it->first - address < data.size(); ++it) {
    it->second = std::exchange(armed[it->first - address], int3_opcode);
  }
  return memory_.write(address, armed);
}

}  // namespace bts
