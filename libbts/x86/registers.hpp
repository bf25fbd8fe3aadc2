// SPDX-License-Identifier: MIT
// What the layers above need of a thread's registers, under names that any processor has.
#pragma once

#include <cstdint>

#include <bts/event.hpp>

namespace bts {

inline constexpr std::uint64_t trap_flag = 0x100;
// Set by a fault, so that an instruction breakpoint does not fire again when the thread goes on.
inline constexpr std::uint64_t resume_flag = 0x10000;
// What a function may use below the stack pointer without moving that.
inline constexpr std::uint64_t red_zone_bytes = 128;
// With the 48-bit addresses that a program has unless it asks for more.
inline constexpr std::uint64_t end_of_user_space = 0x7ffffffff000;

inline std::uint64_t program_counter(const registers& regs) {
  return regs.rip;
}

inline void set_program_counter(registers& regs, std::uint64_t address) {
  regs.rip = address;
}

inline std::uint64_t stack_pointer(const registers& regs) {
  return regs.rsp;
}

inline bool runs_32_bit_code(const registers& regs) {
  constexpr std::uint64_t code_segment_64 = 0x33;
  return regs.cs != code_segment_64;
}

// Whether the program has asked for a trap after each of its instructions.
inline bool steps_itself(const registers& regs) {
  return regs.eflags & trap_flag;
}

inline void copy_flags(registers& to, const registers& from) {
  to.eflags = from.eflags;
}

// A program can give FS and GS any base with wrfsbase and wrgsbase, but ptrace refuses to write
// one that lies outside user space, even if the thread has it already.
inline bool ptrace_can_write(const registers& regs) {
  return regs.fs_base < end_of_user_space && regs.gs_base < end_of_user_space;
}

// The processor faults at a branch to any other address, without taking it.
constexpr bool is_canonical(std::uint64_t address) {
  return address + (std::uint64_t{1} << 47) < std::uint64_t{1} << 48;
}

}  // namespace bts
