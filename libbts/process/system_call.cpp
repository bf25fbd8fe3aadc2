// SPDX-License-Identifier: MIT
#include "process/system_call.hpp"

#include <linux/audit.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>

#include <algorithm>

namespace bts {
namespace {

// From the kernel's include/linux/errno.h.
constexpr long restart_if_asked = -512;
constexpr long restart_without_handler = -514;
constexpr long restart_with_block = -516;
constexpr long no_ioctl_command = -515;

// From the kernel's arch/x86/entry/syscalls/syscall_32.tbl.
long from_32_bit(std::uint64_t number) {
  constexpr std::pair<std::uint64_t, long> counterparts[] = {
      {2, SYS_fork},        {91, SYS_munmap},  {119, SYS_rt_sigreturn}, {120, SYS_clone},
      {125, SYS_mprotect},  {163, SYS_mremap}, {173, SYS_rt_sigreturn}, {174, SYS_rt_sigaction},
      {190, SYS_vfork},     {192, SYS_mmap},   {219, SYS_madvise},      {380, SYS_pkey_mprotect},
      {386, SYS_rseq},      {397, SYS_shmat},  {398, SYS_shmdt},        {435, SYS_clone3},
      {375, SYS_membarrier}};
  for (const auto& [theirs, ours] : counterparts) {
    if (number == theirs) return ours;
  }
  return -1;
}

address_range pages(std::uint64_t start, std::uint64_t size) {
  return {start, page_ceiling(start + size)};
}

bool discards_contents(std::uint64_t advice) {
  constexpr std::uint64_t dontneed_locked = 24;
  constexpr std::uint64_t guard_install = 102;
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
         advice == dontneed_locked || advice == guard_install;
}

// See "Interruption of system calls and library functions by stop signals" in signal(7).
bool fails_when_woken(std::uint64_t number) {
  constexpr std::uint64_t calls[] = {
      SYS_epoll_wait,    SYS_epoll_pwait, SYS_epoll_pwait2, SYS_rt_sigtimedwait, SYS_semop,
      SYS_semtimedop,    SYS_accept,      SYS_accept4,      SYS_connect,         SYS_recvfrom,
      SYS_recvmsg,       SYS_recvmmsg,    SYS_sendto,       SYS_sendmsg,         SYS_sendmmsg,
      SYS_read,          SYS_readv,       SYS_write,        SYS_writev,          SYS_io_getevents,
      SYS_io_uring_enter};
  return std::find(std::begin(calls), std::end(calls), number) != std::end(calls);
}

}  // namespace

result<std::optional<system_call>> read_call_entry(const tracee& thread) {
  __ptrace_syscall_info info{};
  BTS_TRY(thread.request(PTRACE_GET_SYSCALL_INFO, sizeof info, &info, "read the system call of"));
  if (info.op != PTRACE_SYSCALL_INFO_ENTRY) return std::nullopt;
  system_call call;
  call.is_32_bit = info.arch == AUDIT_ARCH_I386;
  call.number = call.is_32_bit ? from_32_bit(info.entry.nr) : static_cast<int>(info.entry.nr);
  for (std::size_t i = 0; i < call.arguments.size(); ++i) {
    call.arguments[i] = call.is_32_bit ? info.entry.args[i] & 0xffffffff : info.entry.args[i];
  }
  call.address = info.instruction_pointer;
  return call;
}

system_call call_about_to_run(const registers& regs) {
  return {static_cast<int>(regs.rax),
          {regs.rdi, regs.rsi, regs.rdx, regs.r10, regs.r8, regs.r9},
          regs.rip + 2};
}

std::array<address_range, 2> ranges_touched(const system_call& call) {
  const auto& argument = call.arguments;
  const address_range named = pages(argument[0], argument[1]);
  switch (call.number) {
    case SYS_mmap:
      return {argument[3] & MAP_FIXED ? named : address_range{}};
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_remap_file_pages:
      return {named};
    case SYS_madvise:
      return {discards_contents(argument[2]) ? named : address_range{}};
    case SYS_mremap:
      return {named,
              argument[3] & MREMAP_FIXED ? pages(argument[4], argument[2]) : address_range{}};
    case SYS_shmdt:
      return {pages(argument[0], 1)};
    case SYS_shmat:
      return {argument[2] & SHM_REMAP ? pages(page_floor(argument[1]), 1) : address_range{}};
    default:
      return {};
  }
}

bool may_add_code(const system_call& call) {
  switch (call.number) {
    case SYS_mmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      return call.arguments[2] & PROT_EXEC;
    case SYS_shmat:
      return call.arguments[2] & SHM_EXEC;
    default:
      return false;
  }
}

bool creates_task(const system_call& call) {
  return call.number == SYS_clone || call.number == SYS_clone3 || call.number == SYS_fork ||
         call.number == SYS_vfork;
}

std::uint64_t clone_flags(const system_call& call, const process_memory& memory) {
  switch (call.number) {
    case SYS_clone:
      return call.arguments[0];
    case SYS_clone3:
      return memory.read_value<std::uint64_t>(call.arguments[0]).value_or(0);
    case SYS_vfork:
      return CLONE_VM | CLONE_VFORK;
    default:
      return 0;
  }
}

bool will_restart(const registers& regs) {
  const long value = regs.cs == 0x33 ? static_cast<long>(regs.rax) : static_cast<int>(regs.rax);
  return static_cast<int>(regs.orig_rax) != -1 && value <= restart_if_asked &&
         value >= restart_with_block && value != no_ioctl_command;
}

bool restart_unless_handled(tracee& thread) {
  const registers& regs = thread.regs();
  if (thread.is_32_bit() || static_cast<long>(regs.rax) != -EINTR ||
      !fails_when_woken(regs.orig_rax)) {
    return false;
  }
  thread.edit_regs().rax = restart_without_handler;
  return true;
}

}  // namespace bts
