// SPDX-License-Identifier: MIT
#pragma once

#include <vector>

#include <bts/process.hpp>

#include "process/tracee.hpp"
#include "x86/debug_registers.hpp"

namespace bts {

// Data watchpoints, as the four debug registers hold them. The address space has the wanted set,
// and each thread a copy of what is loaded into it.
class watchpoint_set {
 public:
  result<void> add(std::uint64_t address, std::size_t size, watch_kind kind);
  result<void> remove(std::uint64_t address, std::size_t size, watch_kind kind);
  [[nodiscard]] bool empty() const { return slots_.empty(); }
  [[nodiscard]] bool watches(std::uint64_t address) const;

  result<void> load_into(const tracee& thread) const;
  // At a debug trap of a thread that has this set: the address of a watchpoint that fired.
  result<std::optional<std::uint64_t>> take_hit(const tracee& thread) const;

  friend bool operator==(const watchpoint_set&, const watchpoint_set&) = default;

 private:
  struct request {
    std::uint64_t address;
    std::size_t size;
    watch_kind kind;
    friend bool operator==(const request&, const request&) = default;
  };
  struct slot {
    request owner;
    watch_slot watched;

    friend bool operator==(const slot&, const slot&) = default;
  };
  std::vector<slot> slots_;
};

result<void> forget_watchpoint_hits(const tracee& thread);

}  // namespace bts
