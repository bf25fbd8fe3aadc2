// SPDX-License-Identifier: MIT
// The debug registers, as PTRACE_PEEKUSER and PTRACE_POKEUSER reach them.
#pragma once

#include <sys/user.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace bts {

inline constexpr std::size_t watch_slot_count = 4;
inline constexpr std::size_t widest_watch_slot = 8;

// What one address register watches.
struct watch_slot {
  std::uint64_t address;  // Aligned to `size`.
  std::size_t size;       // A power of two.
  bool writes_only;

  friend bool operator==(const watch_slot&, const watch_slot&) = default;
};

constexpr std::uint64_t debug_register_offset(std::size_t number) {
  return offsetof(user, u_debugreg) + number * sizeof(std::uint64_t);
}

// Bit `n` of this register says that slot `n` has fired.
inline constexpr std::uint64_t watch_status_offset = debug_register_offset(6);

inline constexpr std::uint64_t watch_hit_bits = 0xf;
inline constexpr std::uint64_t single_step_bit = 0x4000;
inline constexpr std::uint64_t watch_control_offset = debug_register_offset(7);

constexpr bool is_slot_enabled(std::uint64_t control, std::size_t slot) {
  return (control >> (2 * slot) & 3) != 0;
}

// Whether the slot is a breakpoint, which fires before an instruction and not after an access.
constexpr bool watches_instruction(std::uint64_t control, std::size_t slot) {
  return (control >> (16 + 4 * slot) & 3) == 0;
}

struct debug_register_write {
  std::uint64_t offset;
  std::uint64_t value;
};

// The writes that replace whatever a thread watches with `slots`, in an order that the kernel
// accepts. It checks a new address against the slot's old length, and a new length against the old
// address, so each slot passes through an address that suits every length.
inline std::vector<debug_register_write> writes_to_watch(std::span<const watch_slot> slots) {
  std::vector<debug_register_write> writes{{watch_control_offset, 0}};
  std::uint64_t control = 0;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    const std::uint64_t length = slots[i].size == 8 ? 2 : slots[i].size - 1;
    const std::uint64_t condition = (slots[i].writes_only ? 1 : 3) | length << 2;
    control |= std::uint64_t{1} << (2 * i) | condition << (16 + 4 * i);
    writes.push_back({debug_register_offset(i), slots[i].address & ~(widest_watch_slot - 1)});
  }
  writes.push_back({watch_control_offset, control});
  for (std::size_t i = 0; i < slots.size(); ++i) {
    writes.push_back({debug_register_offset(i), slots[i].address});
  }
  return writes;
}

}  // namespace bts
