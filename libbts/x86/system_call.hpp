// SPDX-License-Identifier: MIT
// How a system call looks in the registers: on its way in, on its way out, and when interrupted.
#pragma once

#include <linux/audit.h>
#include <sys/syscall.h>

#include <array>
#include <cstdint>

#include "x86/registers.hpp"

namespace bts {

// `syscall`. The 32-bit ways into the kernel are as long.
inline constexpr std::array<std::uint8_t, 2> system_call_code = {0x0f, 0x05};
// What a seccomp filter is told of a call made that way.
inline constexpr std::uint32_t seccomp_architecture = AUDIT_ARCH_X86_64;

using syscall_arguments = std::array<std::uint64_t, 6>;

struct system_call {
  // The x86-64 number. A 32-bit call that matters to tracing is given that of its counterpart, and
  // any other -1.
  long number = -1;
  syscall_arguments arguments{};
  std::uint64_t address = 0;  // Of the instruction after it.
  bool is_32_bit = false;

  [[nodiscard]] std::uint64_t instruction_address() const {
    return address - system_call_code.size();
  }
};

// Whether `regs` show that the thread came into the kernel by `syscall`, from 64-bit code.
bool entered_by_syscall(const registers& regs);
// Whether these two bytes are `int 0x80`, by which 64-bit code too can make a 32-bit call.
constexpr bool is_32_bit_call_code(std::uint16_t code) {
  return code == 0x80cd;
}

// At the stop on the way into a call.
system_call call_entered(const registers& regs, bool is_32_bit);
// The call that a `syscall` instruction at the program counter would make.
system_call call_about_to_run(const registers& regs);
// Makes the thread run `call`, whose instruction must be a `syscall`, with no restart pending.
void aim_at_call(registers& regs, const system_call& call);

// A routine that makes a list of calls, up to the first that fails, and then faults. The stack
// pointer runs through the list.
//     next:  pop rax, rdi, rsi, rdx, r10, r8, r9
//            syscall
//            cmp rax, -4095
//            jae end
//            dec ebp
//            jnz next
//     end:   hlt
struct call_runner {
  static constexpr std::array<std::uint8_t, 25> code = {
      0x58, 0x5f, 0x5e, 0x5a, 0x41, 0x5a, 0x41, 0x58, 0x41, 0x59, 0x0f, 0x05, 0x48,
      0x3d, 0x01, 0xf0, 0xff, 0xff, 0x73, 0x04, 0xff, 0xcd, 0x75, 0xe8, 0xf4};
  struct listed_call {
    long number;
    syscall_arguments arguments;
  };

  [[nodiscard]] std::uint64_t after_call() const { return address + 12; }
  [[nodiscard]] std::uint64_t end() const { return address + code.size() - 1; }
  void aim(registers& regs, std::uint64_t list, std::size_t count) const;
  // At the end: how many calls have failed or were not made.
  static std::size_t calls_left(const registers& regs) { return regs.rbp; }

  std::uint64_t address = 0;
};

// At the stop on the way out: the call's value, or its errno negated.
long syscall_result(const registers& regs, bool is_32_bit);
constexpr bool is_failure(long syscall_result) {
  constexpr long highest_errno = 4095;
  return syscall_result < 0 && syscall_result >= -highest_errno;
}

// Whether it is one of the values that the kernel turns into a restart or into EINTR.
bool asks_for_restart(long syscall_result);

// Whether the thread last came into the kernel by a system call, not by a fault or an interrupt.
bool came_by_system_call(const registers& regs);
// The number of that call as the program gave it, from whichever table.
inline long own_call_number(const registers& regs) {
  return static_cast<int>(regs.orig_rax);
}
// Whether that call was exit_group.
bool came_by_exit_group(const registers& regs);

// Whether the kernel will run the thread's last call again, unless a handler intervenes.
bool will_restart(const registers& regs);
// Some calls fail with EINTR whenever the thread is woken, even if only for the tracer or for a
// signal that it ignores. See "Interruption of system calls and library functions by stop signals"
// in signal(7).
bool failed_by_being_woken(const registers& regs);
// Makes such a failure depend on a handler running, as it would untraced.
void restart_unless_handled(registers& regs);
// Makes the call fail with EINTR, and keeps the two functions above from touching it again.
void fail_for_good(registers& regs);

}  // namespace bts
