// SPDX-License-Identifier: MIT
#include "sources/translate/call_filter.hpp"

#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>

namespace bts::translate {
namespace {

// A filter has a class for each call number, then for each class a verdict for each low byte of
// the third argument. Zero stops the call, so untouched memory stops them all.
enum call_class : std::uint8_t { stopped, passed, passed_if_read_only };
constexpr offset verdicts = 1 << 16;
// The calls of the x32 ABI begin here.
constexpr offset known_calls = 512;

constexpr int always_stopped[] = {
    SYS_mmap,         SYS_munmap,         SYS_mprotect,        SYS_pkey_mprotect,
    SYS_mremap,       SYS_madvise,        SYS_shmat,           SYS_shmdt,
    SYS_open,         SYS_openat2,        SYS_creat,           SYS_remap_file_pages,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn,    SYS_clone,
    SYS_clone3,       SYS_fork,           SYS_vfork,           SYS_execve,
    SYS_execveat,     SYS_prctl,          SYS_seccomp,         SYS_arch_prctl,
    SYS_rseq,         SYS_membarrier,     SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo};

constexpr int using_the_mask[] = {SYS_rt_sigpending, SYS_rt_sigtimedwait, SYS_rt_sigsuspend,
                                  SYS_pselect6,      SYS_ppoll,           SYS_epoll_pwait,
                                  SYS_epoll_pwait2,  SYS_io_pgetevents,   SYS_io_uring_enter};

bool is_among(long number, std::span<const int> calls) {
  return std::find(calls.begin(), calls.end(), number) != calls.end();
}

offset offset_of(call_filter filter) {
  return call_filters + static_cast<offset>(filter) * call_filter_bytes;
}

bool leaves_our_signals_alone(const system_call& call, const traced_thread& thread) {
  if (thread.shield.hidden() != 0) return false;
  if (call.arguments[1] == 0) return true;
  const auto changed = thread.space->memory.read_value<signal_set>(call.arguments[1]);
  return changed && !(*changed & tracer_signals);
}

}  // namespace

void write_call_filters(const arena& memory) {
  for (const call_filter filter : {call_filter::usual, call_filter::masked}) {
    std::uint8_t* table = memory.data(offset_of(filter));
    std::memset(table, passed, known_calls);
    table[SYS_openat] = passed_if_read_only;
    for (const int number : always_stopped) table[number] = stopped;
    for (unsigned argument = 0; argument < 256; ++argument) {
      table[verdicts + passed * 256 + argument] = 1;
      table[verdicts + passed_if_read_only * 256 + argument] = (argument & O_ACCMODE) == O_RDONLY;
    }
  }
  for (const int number : using_the_mask)
    *memory.data(offset_of(call_filter::masked) + number) = stopped;
}

void stop_fatal_calls(const arena& memory, const call_policy& policy) {
  for (offset number = 0; number < known_calls; ++number) {
    if (!policy.may_kill(number)) continue;
    *memory.data(offset_of(call_filter::usual) + number) = stopped;
    *memory.data(offset_of(call_filter::masked) + number) = stopped;
  }
}

std::uint64_t filter_address(const arena& memory, call_filter filter) {
  return memory.address(offset_of(filter));
}

void emit_system_call(assembler& out, std::uint64_t pc, std::uint64_t next) {
  out.mark(phase::before, pc);
  out.store(offsetof(control_block, spilled), reg::rcx);
  out.mark(phase::before, pc, rcx_spilled);
  out.load(reg::r10, offsetof(control_block, call_filter));
  out.emit({0x0f, 0xb7, 0xc8});              // movzx ecx, ax
  out.emit({0x41, 0x0f, 0xb6, 0x0c, 0x0a});  // movzx ecx, byte [r10 + rcx]
  out.emit({0x88, 0xcd, 0x88, 0xd1});        // mov ch, cl; mov cl, dl
  out.emit({0x41, 0x0f, 0xb6, 0x8c, 0x0a});  // movzx ecx, byte [r10 + rcx + verdicts]
  out.number(verdicts);
  out.trap_if(if_zero, phase::filtered, pc);
  out.mark(phase::before, pc, rcx_spilled);
  out.load(reg::r10, offsetof(control_block, r10));
  out.emit({0x0f, 0x05});  // syscall
  out.mark(phase::after_call, next, r11_live);
  out.store(offsetof(control_block, r11), reg::r11);
  out.set(reg::rcx, next);
}

bool is_harmless(const system_call& call, const traced_thread& thread) {
  if (thread.policy.kills(call)) return false;
  switch (call.number) {
    case SYS_mmap:
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_mremap:
    case SYS_madvise: {
      const auto touched = ranges_touched(call);
      const code_tracker& code = thread.space->code;
      return !may_add_code(call) && !code.overlaps(touched[0]) && !code.overlaps(touched[1]);
    }
    case SYS_open:
      return (call.arguments[1] & O_ACCMODE) == O_RDONLY;
    case SYS_rt_sigaction:
      return static_cast<int>(call.arguments[0]) != SIGTRAP &&
             static_cast<int>(call.arguments[0]) != SIGSEGV;
    case SYS_rt_sigprocmask:
      return leaves_our_signals_alone(call, thread);
    case SYS_ppoll:
      return call.arguments[3] == 0;
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_io_uring_enter:
      return call.arguments[4] == 0;
    case SYS_openat:
      return (call.arguments[2] & O_ACCMODE) == O_RDONLY;
    default:
      return !is_among(call.number, always_stopped) && !is_among(call.number, using_the_mask);
  }
}

}  // namespace bts::translate
