// SPDX-License-Identifier: MIT
// The ptrace requests on one thread, and what becomes of them when the thread is killed.
#pragma once

#include <sys/ptrace.h>

#include <csignal>
#include <cstdint>
#include <optional>
#include <utility>

#include <bts/error.hpp>

#include "x86/registers.hpp"

namespace bts {

// Bit `n - 1` stands for signal `n`, as in the kernel.
using signal_set = std::uint64_t;

constexpr signal_set signal_bit(int number) {
  return signal_set{1} << (number - 1);
}

// Whether the signal says that an instruction raised it.
bool is_fault(const siginfo_t& info);
// Whether the signal, if it is neither handled nor ignored, ends the process with a core dump.
// False for a number that is no signal, as one from a trace file may be.
bool dumps_core_by_default(int signal);

enum class stop_kind {
  signal,       // Signal-delivery-stop.
  system_call,  // Entry or exit.
  interrupt,    // PTRACE_INTERRUPT, a new thread's first stop, or the end of a group stop.
  group_stop,
  new_task,  // clone, fork or vfork.
  vfork_done,
  exec,
  exiting,
  gone,
};

stop_kind classify(int wait_status);

// A traced thread.
//
// SIGKILL ends a ptrace stop, and a thread gets one whenever a sibling exits the process, calls
// exec or crashes. So at any instant a stopped thread may slip away, run no further instruction,
// and stop again at its exit. Requests fail with ESRCH in between, and afterwards they succeed, but
// at the wrong stop. This class deals with both, so that its users need not:
//
// - If it happens before note_stop() has read all about the stop, that says so. The stop is then to
//   be ignored: the exit stop shows the same registers.
// - If it happens later, requests succeed and do nothing, and the exit stop shows the registers as
//   they were left here. The thread seems to have been resumed, and killed before it could run.
class tracee {
 public:
  explicit tracee(pid_t tid) : tid_(tid) {}

  [[nodiscard]] pid_t tid() const { return tid_; }
  // A thread that calls exec takes the id of its process.
  void renumber(pid_t tid) { tid_ = tid; }

  // The thread is another tracer's, for whom we only record. It need not have been seized, so an
  // interrupt may have to be a SIGSTOP of our own. Its death is never reaped here.
  void borrow() { is_borrowed_ = true; }
  // At a stop that came up in work of our own: true if it is to be passed with no signal and no
  // more ado. That is so for the SIGSTOP of a borrowed thread, which its tracer may be waiting for.
  bool withhold_stop_signal();
  // The SIGSTOP that was withheld, if it is not ours and so must be sent again.
  std::optional<siginfo_t> take_withheld_signal() { return std::exchange(withheld_, std::nullopt); }

  // The thread's wait status, if it has one now. It is left to be reaped.
  [[nodiscard]] std::optional<int> pending_status() const;
  // The same, but it blocks until there is one. Returns nothing for a dead thread group leader,
  // whose status comes only after those of all its threads.
  [[nodiscard]] std::optional<int> peek() const;
  // Whether it has a status by that time of monotonic_ns().
  [[nodiscard]] bool stops_by(std::uint64_t deadline_ns) const;
  // Takes the status that was pending, or the one that has replaced it.
  [[nodiscard]] std::optional<int> reap() const;

  // Reads all about a stop that was just waited for. False if the thread has been killed since.
  result<bool> note_stop(int wait_status);
  [[nodiscard]] stop_kind last_stop() const { return last_stop_; }
  // Whether it has not been resumed since that stop.
  [[nodiscard]] bool is_held() const { return held_; }
  // Whether it is known to have been killed at that stop. Only work that needs the thread to run
  // has to ask.
  [[nodiscard]] bool was_killed() const { return killed_; }
  // For a user that has resumed the thread for work of its own, and found it dying.
  void note_killed() { held_ = killed_ = true; }
  // Asks the kernel, for a thread whose status may be out of date.
  [[nodiscard]] bool is_at_exit_stop() const;

  // The new thread's id at `new_task`, and the wait status at `exiting`.
  [[nodiscard]] std::uint64_t event_message() const { return event_message_; }
  [[nodiscard]] const siginfo_t& signal_info() const { return signal_info_; }
  // At a signal stop: whether the kernel forced the signal on it. A thread can also send itself
  // one that looks like a fault, which then arrives on the way out of that system call.
  [[nodiscard]] bool faulted() const;
  result<void> set_signal_info(const siginfo_t& info);

  [[nodiscard]] const registers& regs() const { return regs_; }
  [[nodiscard]] std::uint64_t pc() const { return program_counter(regs_); }
  [[nodiscard]] bool is_32_bit() const { return runs_32_bit_code(regs_); }
  // Changes reach the thread at flush(), or when it is resumed.
  registers& edit_regs() { return regs_; }
  void set_pc(std::uint64_t address) { set_program_counter(regs_, address); }
  result<void> flush();
  // Takes the values as they are once the kernel has vetted them.
  result<void> store_regs(const registers& values);

  // `request` is PTRACE_CONT, _SYSCALL, _SINGLESTEP, _LISTEN or _DETACH.
  result<void> resume(__ptrace_request request, int signal = 0);
  // Also works on a stopped thread, which then stops again before it runs an instruction.
  result<void> interrupt() const;
  // Whether that has been asked for since the last `interrupt` or group stop.
  [[nodiscard]] bool awaits_interrupt() const { return awaits_interrupt_; }
  // Whether the last stop was of those two kinds, and came while that held.
  [[nodiscard]] bool answered_interrupt() const { return answered_interrupt_; }
  // Where it was when it was last resumed, if that was for a single step. Otherwise 0.
  [[nodiscard]] std::uint64_t stepped_from() const { return stepped_from_; }
  result<void> set_options(bool kill_with_tracer) const;

  result<signal_set> blocked_signals() const;
  result<void> set_blocked_signals(signal_set blocked) const;
  // An interrupt can overtake a fault or trap that is already raised.
  [[nodiscard]] bool has_undelivered_fault() const;
  // So can a blocked signal that looks like a fault, which dequeue_synchronous_signal() takes from
  // the queue by mistake. Resuming with it puts it back.
  [[nodiscard]] bool stopped_for_blocked_signal() const;

  // ptrace(2) on this thread; `action` names the request in an error. For a thread that was killed
  // it gives 0, and leaves alone what `data` points to.
  result<long> request(int number, std::uint64_t address, std::uint64_t data,
                       const char* action) const;
  result<long> request(int number, std::uint64_t address, const void* data,
                       const char* action) const {
    return request(number, address, reinterpret_cast<std::uint64_t>(data), action);
  }

 private:
  pid_t tid_;
  stop_kind last_stop_ = stop_kind::interrupt;
  bool held_ = false;
  mutable bool killed_ = false;
  mutable bool awaits_interrupt_ = false;
  bool answered_interrupt_ = false;
  bool is_borrowed_ = false;
  bool is_at_stop_signal_ = false;
  std::optional<siginfo_t> withheld_;
  registers regs_{};
  registers regs_in_kernel_{};
  siginfo_t signal_info_{};
  std::uint64_t event_message_ = 0;
  std::uint64_t stepped_from_ = 0;
};

// The options that every tracee has.
unsigned long trace_options(bool kill_with_tracer);
// The status that waitpid would give for what waitid reported.
int wait_status_of(const siginfo_t& info);

}  // namespace bts
