// SPDX-License-Identifier: MIT
// The vector and floating-point registers, as PTRACE_GETREGSET gives them.
#pragma once

#include <elf.h>
#include <sys/user.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace bts {

// The XSAVE area, and the FXSAVE area that it begins with, which is all that old processors have.
inline constexpr int full_vector_set = NT_X86_XSTATE;
inline constexpr int legacy_vector_set = NT_PRFPREG;
// With the tile registers of AMX, the XSAVE area has 11008 bytes.
inline constexpr std::size_t most_vector_state_bytes = 16384;

inline int vector_set_of(std::span<const std::uint8_t> state) {
  return state.size() > sizeof(user_fpregs_struct) ? full_vector_set : legacy_vector_set;
}

// The x87 unit remembers where its last instruction was.
inline std::uint64_t last_float_instruction(std::span<const std::uint8_t> state) {
  std::uint64_t address = 0;
  std::memcpy(&address, &state[offsetof(user_fpregs_struct, rip)], sizeof address);
  return address;
}

inline void set_last_float_instruction(std::span<std::uint8_t> state, std::uint64_t address) {
  std::memcpy(&state[offsetof(user_fpregs_struct, rip)], &address, sizeof address);
}

}  // namespace bts
