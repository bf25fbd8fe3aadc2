// SPDX-License-Identifier: MIT
#include "sources/traced_thread.hpp"

#include <sys/syscall.h>

#include "sources/announcements.hpp"

namespace bts {

void traced_thread::tell(notice::level severity, std::string text) const {
  if (options.on_notice) options.on_notice({severity, std::move(text)});
}

void traced_thread::keep_others_native() {
  process->keeps_others_native = this;
  halt_others(halting::every_thread);
}

result<std::unique_ptr<injector>> traced_thread::inject() {
  // The program may have unmapped the one that we knew: Valgrind does so with the vDSO.
  using call_code = std::remove_const_t<decltype(system_call_code)>;
  if (space->memory.read_value<call_code>(space->system_call_instruction) != system_call_code) {
    space->system_call_instruction =
        BTS_TRY(find_system_call_instruction(task.tid(), space->memory));
  }
  auto calls =
      std::make_unique<injector>(task, space->memory, policy, space->system_call_instruction);
  // A caller that follows each thread is a debugger, which would wait for ever for a process that
  // has stopped behind its back.
  if (options.stop_at_clone) calls->put_off_stop_signal();
  return calls;
}

void traced_thread::note_if_noteworthy(const system_call& call, long returned,
                                       sequence_number position) {
  if (!is_noteworthy(call, returned) || (returned > 0 && !keeps_output())) return;
  // A call that the thread dies in, such as exit, only looks as if it had failed.
  if (returned < 0 && task.last_stop() == stop_kind::exiting) return;
  const bytes output = returned > 0 ? read_output(call, returned, space->memory) : bytes();
  note_syscall({call.number, static_cast<int>(call.arguments[0]), returned, position, output});
  if (is_announcement(output)) note_announcement();
}

// Our traps may have made the kernel forget that the signal is ignored.
void traced_thread::follow_sigaction(const system_call& call, bool ignores) const {
  const signal_set bit = signal_bit(static_cast<int>(call.arguments[0])) & tracer_signals;
  const std::uint64_t new_action = call.arguments[1];
  const std::uint64_t old_action = call.arguments[2];
  signal_set& ignored = process->ignored;
  if ((ignored & bit) && old_action != 0) {
    (void)space->memory.write_value(old_action, ignoring_handler);  // Over SIG_DFL.
  }
  if (new_action != 0) ignored = ignores ? ignored | bit : ignored & ~bit;
}

result<void> traced_thread::restore_ignored_signals() {
  if (process->ignored == 0 || task.is_32_bit()) return {};
  const signal_set forgotten = process->ignored & ~proc_status(task.tid()).number("SigIgn", 16);
  if (forgotten == 0) return {};
  const auto calls = BTS_TRY(inject());
  const std::array<std::uint8_t, 32> kernel_sigaction{};  // The handler is its first field.
  const std::uint64_t action = BTS_TRY(calls->lend_stack(kernel_sigaction));
  for (const std::uint64_t number : {SIGTRAP, SIGSEGV}) {
    if (!(forgotten & signal_bit(static_cast<int>(number)))) continue;
    BTS_TRY(calls->call("rt_sigaction", SYS_rt_sigaction, {number, 0, action, sizeof(signal_set)}));
    BTS_TRY(space->memory.write_value(action, SIG_IGN));
    BTS_TRY(calls->call("rt_sigaction", SYS_rt_sigaction, {number, action, 0, sizeof(signal_set)}));
  }
  return {};
}

}  // namespace bts
