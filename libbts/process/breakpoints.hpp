// SPDX-License-Identifier: MIT
#pragma once

#include <map>

#include <bts/event.hpp>

#include "process/memory.hpp"
#include "support/address_range.hpp"

namespace bts {

// The breakpoints of an address space. Under a source that runs the program's code in place they
// are *planted* as int3; the others only consult the table.
class breakpoint_table {
 public:
  breakpoint_table(const process_memory& memory, bool planted)
      : memory_(memory), planted_(planted) {}

  result<void> add(std::uint64_t address);
  // A breakpoint that can't be taken out of memory stays in the table.
  result<void> remove(std::uint64_t address);
  result<void> remove_all();
  // For code that is gone: leaves memory alone.
  void forget(address_range range);
  // Puts the original bytes back in `copy`, which is a fork of this memory.
  result<void> clear_from(const process_memory& copy) const;
  // Takes a planted int3 out of memory for a moment, or puts it back.
  result<void> set_armed(std::uint64_t address, bool armed) const;

  [[nodiscard]] bool empty() const { return originals_.empty(); }
  [[nodiscard]] bool contains(std::uint64_t address) const { return originals_.contains(address); }

  [[nodiscard]] std::vector<std::uint64_t> addresses() const;

  // Memory as the program has it.
  [[nodiscard]] std::span<std::uint8_t> read(std::uint64_t address,
                                             std::span<std::uint8_t> out) const;
  result<void> write(std::uint64_t address, std::span<const std::uint8_t> data);

 private:
  result<void> restore_in(const process_memory& copy, std::uint64_t address) const;

  const process_memory& memory_;
  bool planted_;
  std::map<std::uint64_t, std::uint8_t> originals_;
};

}  // namespace bts
