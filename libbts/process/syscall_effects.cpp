// SPDX-License-Identifier: MIT
#include "process/syscall_effects.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/shm.h>

namespace bts {
namespace {

address_range pages(std::uint64_t start, std::uint64_t size) {
  return {start, page_ceiling(start + size)};
}

// At once, or for the children to come.
bool discards_contents(std::uint64_t advice) {
  constexpr std::uint64_t dontneed_locked = 24;
  constexpr std::uint64_t guard_install = 102;
  return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
         advice == MADV_DONTFORK || advice == dontneed_locked || advice == guard_install;
}

}  // namespace

// PTRACE_GET_SYSCALL_INFO tells the same, but some sandboxes refuse it.
system_call read_call_entry(const tracee& thread, const process_memory& memory) {
  const auto by_32_bit_instruction = [&] {
    const auto code = memory.read_value<std::uint16_t>(thread.pc() - system_call_code.size());
    return is_32_bit_call_code(code.value_or(0));
  };
  const registers& regs = thread.regs();
  return call_entered(regs,
                      thread.is_32_bit() || (!entered_by_syscall(regs) && by_32_bit_instruction()));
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

address_range range_made(const system_call& call, std::uint64_t returned) {
  switch (call.number) {
    case SYS_mmap:
      return pages(returned, call.arguments[1]);
    case SYS_mremap:
      return pages(returned, call.arguments[2]);
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      return ranges_touched(call)[0];
    default:
      return {};
  }
}

bool changes_one_range(const system_call& call) {
  const bool protects = call.number == SYS_mprotect || call.number == SYS_pkey_mprotect;
  return call.number == SYS_mmap || call.number == SYS_munmap ||
         (protects && !(call.arguments[2] & PROT_GROWSDOWN));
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

bool may_open_for_writing(const system_call& call) {
  switch (call.number) {
    case SYS_open:
      return call.arguments[1] & O_ACCMODE;
    case SYS_openat:
    case SYS_open_by_handle_at:
      return call.arguments[2] & O_ACCMODE;
    case SYS_openat2:
    case SYS_creat:
    case SYS_pidfd_getfd:
      return true;
    default:
      return false;
  }
}

bool asks_to_ignore(const system_call& call, const process_memory& memory) {
  if (call.number != SYS_rt_sigaction) return false;
  if (call.is_32_bit)
    return memory.read_value<std::uint32_t>(call.arguments[1]) == ignoring_handler;
  return memory.read_value<std::uint64_t>(call.arguments[1]) == ignoring_handler;
}

bool replaces_program(const system_call& call) {
  return call.number == SYS_execve || call.number == SYS_execveat;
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

}  // namespace bts
