// SPDX-License-Identifier: MIT
#include "x86/system_call.hpp"

#include <algorithm>
#include <cerrno>
#include <tuple>

namespace bts {
namespace {

// From the kernel's include/linux/errno.h.
constexpr long restart_if_asked = -512;
constexpr long restart_without_handler = -514;
constexpr long restart_with_block = -516;
constexpr long no_ioctl_command = -515;

// From the kernel's arch/x86/entry/syscalls/syscall_32.tbl.
long from_32_bit(std::uint32_t number) {
  constexpr std::pair<std::uint32_t, long> counterparts[] = {
      {2, SYS_fork},       {4, SYS_write},      {5, SYS_open},           {8, SYS_creat},
      {11, SYS_execve},    {91, SYS_munmap},    {119, SYS_rt_sigreturn}, {120, SYS_clone},
      {125, SYS_mprotect}, {163, SYS_mremap},   {173, SYS_rt_sigreturn}, {174, SYS_rt_sigaction},
      {190, SYS_vfork},    {192, SYS_mmap},     {219, SYS_madvise},      {252, SYS_exit_group},
      {295, SYS_openat},   {358, SYS_execveat}, {375, SYS_membarrier},   {380, SYS_pkey_mprotect},
      {386, SYS_rseq},     {397, SYS_shmat},    {398, SYS_shmdt},        {435, SYS_clone3},
      {437, SYS_openat2}};
  for (const auto& [theirs, ours] : counterparts) {
    if (number == theirs) return ours;
  }
  return -1;
}

}  // namespace

// The instruction leaves its return address in rcx.
bool entered_by_syscall(const registers& regs) {
  return !runs_32_bit_code(regs) && regs.rcx == regs.rip;
}

system_call call_entered(const registers& regs, bool is_32_bit) {
  if (!is_32_bit) {
    return {static_cast<int>(regs.orig_rax),
            {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9},
            regs.rip};
  }
  system_call call{from_32_bit(regs.orig_rax),
                   {regs.rbx, regs.rcx, regs.rdx, regs.rsi, regs.rdi, regs.rbp},
                   regs.rip,
                   true};
  for (std::uint64_t& argument : call.arguments) argument &= UINT32_MAX;
  return call;
}

system_call call_about_to_run(const registers& regs) {
  return {static_cast<int>(regs.rax),
          {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9},
          regs.rip + system_call_code.size()};
}

void aim_at_call(registers& regs, const system_call& call) {
  regs.rip = call.instruction_address();
  regs.rax = call.number;
  regs.orig_rax = -1;
  regs.eflags &= ~trap_flag;
  std::tie(regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9) =
      std::tuple_cat(call.arguments);
}

void call_runner::aim(registers& regs, std::uint64_t list, std::size_t count) const {
  aim_at_call(regs, {.address = address + system_call_code.size()});
  regs.rsp = list;
  regs.rbp = count;
}

long syscall_result(const registers& regs, bool is_32_bit) {
  if (!is_32_bit) return static_cast<long>(regs.rax);
  // An address in the upper half of a 32-bit space is no negative number.
  const long value = static_cast<int>(regs.rax);
  return is_failure(value) ? value : static_cast<std::uint32_t>(regs.rax);
}

bool came_by_system_call(const registers& regs) {
  return static_cast<int>(regs.orig_rax) != -1;
}

bool came_by_exit_group(const registers& regs) {
  return call_entered(regs, runs_32_bit_code(regs)).number == SYS_exit_group;
}

bool asks_for_restart(long syscall_result) {
  return syscall_result <= restart_if_asked && syscall_result >= restart_with_block &&
         syscall_result != no_ioctl_command;
}

bool will_restart(const registers& regs) {
  return came_by_system_call(regs) &&
         asks_for_restart(syscall_result(regs, runs_32_bit_code(regs)));
}

bool failed_by_being_woken(const registers& regs) {
  constexpr std::uint64_t calls[] = {
      SYS_epoll_wait,    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
      SYS_semtimedop,    SYS_accept,      SYS_accept4,      SYS_connect,         SYS_recvfrom,
      SYS_recvmsg,       SYS_recvmmsg,    SYS_sendto,       SYS_sendmsg,         SYS_sendmmsg,
      SYS_read,          SYS_readv,       SYS_write,        SYS_writev,          SYS_io_getevents,
      SYS_io_uring_enter};
  return !runs_32_bit_code(regs) && static_cast<long>(regs.rax) == -EINTR &&
         std::ranges::find(calls, regs.orig_rax) != std::end(calls);
}

void restart_unless_handled(registers& regs) {
  regs.rax = restart_without_handler;
}

void fail_for_good(registers& regs) {
  regs.rax = -EINTR;
  regs.orig_rax = -1;
}

}  // namespace bts
