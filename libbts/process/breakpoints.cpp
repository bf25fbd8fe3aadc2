// SPDX-License-Identifier: MIT
#include "process/breakpoints.hpp"

#include "support/errors.hpp"
#include "x86/instruction.hpp"

namespace bts {

result<void> breakpoint_table::add(std::uint64_t address) {
  if (contains(address)) return {};
  const auto original = memory_.read_value<std::uint8_t>(address);
  if (!original) {
    return make_error(error_code::not_found, "can't set a breakpoint at unmapped " + hex(address));
  }
  if (planted_) BTS_TRY(memory_.write_value(address, breakpoint_opcode));
  originals_[address] = *original;
  return {};
}

result<void> breakpoint_table::remove(std::uint64_t address) {
  if (!contains(address)) {
    return make_error(error_code::not_found, "there is no breakpoint at " + hex(address));
  }
  BTS_TRY(restore_in(memory_, address));
  originals_.erase(address);
  return {};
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

result<void> breakpoint_table::clear_from(const process_memory& copy) const {
  for (const auto& [address, original] : originals_) BTS_TRY(restore_in(copy, address));
  return {};
}

result<void> breakpoint_table::remove_all() {
  while (!originals_.empty()) BTS_TRY(remove(originals_.begin()->first));
  return {};
}

// Where the trap is no longer there, because the code or the process is gone, nothing is to do.
result<void> breakpoint_table::restore_in(const process_memory& copy, std::uint64_t address) const {
  if (!planted_ || copy.write_value(address, originals_.at(address))) return {};
  if (copy.is_open() && copy.read_value<std::uint8_t>(address) != breakpoint_opcode) return {};
  return make_error(
      error_code::permission_denied,
      "can't remove the breakpoint at " + hex(address) + ", since the kernel refuses the write",
      "stop one of the process's threads, and try again");
}

result<void> breakpoint_table::set_armed(std::uint64_t address, bool armed) const {
  if (!planted_) return {};
  return memory_.write_value(address, armed ? breakpoint_opcode : originals_.at(address));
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
    it->second = std::exchange(armed[it->first - address], breakpoint_opcode);
  }
  return memory_.write(address, armed);
}

}  // namespace bts
