// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "session/tracer.hpp"

namespace bts {
namespace {

bool opens_for_writing(const system_call& call) {
  switch (call.number) {
    case SYS_open:
      return call.arguments[1] & O_ACCMODE;
    case SYS_openat:
      return call.arguments[2] & O_ACCMODE;
    case SYS_openat2:
    case SYS_creat:
      return true;
    default:
      return false;
  }
}

// Our traps may have made the kernel forget that the signal is ignored.
void follow_sigaction(thread_state& thread, const system_call& call) {
  const auto number = static_cast<int>(call.arguments[0]);
  if (number != SIGTRAP && number != SIGSEGV) return;
  const process_memory& memory = thread.space->memory;
  signal_set& ignored = thread.process->ignored;
  const signal_set bit = signal_bit(number);
  if ((ignored & bit) && call.arguments[2] != 0) {
    (void)memory.write_value(call.arguments[2], std::uint32_t{1});  // SIG_IGN, over SIG_DFL.
  }
  if (call.arguments[1] == 0) return;
  ignored = thread.call_ignores_signal ? ignored | bit : ignored & ~bit;
}

bool installs_ignore(const system_call& call, const process_memory& memory) {
  if (call.number != SYS_rt_sigaction) return false;
  if (call.is_32_bit) return memory.read_value<std::uint32_t>(call.arguments[1]) == 1U;
  return memory.read_value<std::uint64_t>(call.arguments[1]) == 1U;
}

// What a successful call has made anew. The maps can't tell: another thread may have removed code
// that looked the same, in a call whose end we have not seen yet.
address_range range_made(const system_call& call, std::uint64_t returned) {
  const auto& argument = call.arguments;
  switch (call.number) {
    case SYS_mmap:
      return {returned, page_ceiling(returned + argument[1])};
    case SYS_mremap:
      return {returned, page_ceiling(returned + argument[2])};
    case SYS_mprotect:
    case SYS_pkey_mprotect:
      return ranges_touched(call)[0];
    default:
      return {};
  }
}

void follow_code_change(thread_state& thread, const system_call& call, bool succeeded) {
  address_space& space = *thread.space;
  const auto touched = ranges_touched(call);
  if (call.number == SYS_madvise) {
    space.code.rewritten(touched[0]);
    return;
  }
  if (succeeded && (call.number == SYS_mmap || call.number == SYS_munmap) && !touched[0].empty()) {
    space.breakpoints.forget(touched[0]);
  }
  const address_range replaced =
      succeeded ? range_made(call, thread.task.regs().rax) : address_range{};
  space.code.refresh(thread.task.tid(), replaced, call.number != SYS_mmap);
}

}  // namespace

result<bool> tracer::on_call_stop(thread_state& thread) {
  if (const auto entered = BTS_TRY(read_call_entry(thread.task))) {
    BTS_TRY(on_call_entry(thread, *entered));
    return false;
  }
  if (const auto call = std::exchange(thread.call, std::nullopt)) on_call_exit(thread, *call);
  return true;
}

result<void> tracer::on_call_entry(thread_state& thread, const system_call& call) {
  address_space& space = *thread.space;
  thread.call = call;
  if (thread.passed_breakpoint.pc == call.address - 2) thread.passed_breakpoint = {};
  BTS_TRY(thread.shield.reveal(thread.task));
  thread.shield.release(thread.info.pid, thread.info.tid);

  if (thread.policy.note(call, space.memory) && filters_all_threads(call)) {
    for (traced_thread* other : space.threads) other->policy = thread.policy;
  }
  thread.call_ignores_signal = installs_ignore(call, space.memory);
  thread.awaits_child = creates_task(call);
  thread.call_clone_flags = clone_flags(call, space.memory);
  if (thread.call_clone_flags & CLONE_UNTRACED) {
    thread.tell(notice::level::warning,
                "thread " + std::to_string(thread.info.tid) +
                    " starts a child that refuses to be traced; if that is LeakSanitizer, which "
                    "can't work under a tracer, set ASAN_OPTIONS=detect_leaks=0");
  }

  const auto touched = ranges_touched(call);
  const bool touches_code = space.code.overlaps(touched[0]) || space.code.overlaps(touched[1]);
  if (touches_code || call.number == SYS_execve) rescan_code(space);
  thread.call_changes_code = touches_code || may_add_code(call);
  thread.positions_at_call.clear();
  if (thread.call_changes_code) {
    for (traced_thread* other : space.threads) {
      thread.positions_at_call[other->info.id] = state_of(other).position();
    }
  }
  return {};
}

void tracer::on_call_exit(thread_state& thread, const system_call& call) {
  const registers& regs = thread.task.regs();
  const long value = call.is_32_bit ? static_cast<int>(regs.rax) : static_cast<long>(regs.rax);
  const bool succeeded = value >= 0 || value < -4095;
  thread.awaits_child = false;
  if (call.number == SYS_rt_sigreturn) thread.add_event(signal_returned{call.address, regs.rip});
  if (call.number == SYS_rt_sigaction && succeeded) follow_sigaction(thread, call);
  if (succeeded && opens_for_writing(call)) {
    thread.space->code.note_descriptor(thread.task.tid(), static_cast<int>(value));
  }
  if (thread.call_changes_code) {
    changing_code_ = &thread;
    follow_code_change(thread, call, succeeded);
    changing_code_ = nullptr;
  }
  if (thread.is_recorded()) thread.recording->call_returned(call);
}

}  // namespace bts
