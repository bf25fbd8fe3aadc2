// SPDX-License-Identifier: MIT
// The ptrace requests on one thread.
#pragma once

#include <sys/ptrace.h>

#include <csignal>
#include <cstdint>
#include <optional>

#include <bts/error.hpp>
#include <bts/event.hpp>

namespace bts {

// Bit `n - 1` stands for signal `n`, as in the kernel.
using signal_set = std::uint64_t;

constexpr signal_set signal_bit(int number) {
  return signal_set{1} << (number - 1);
}

// Whether the signal says that an instruction raised it.
bool is_fault(const siginfo_t& info);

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

// A thread that is killed while we work on it makes requests fail with ESRCH. Its death is
// reported by a later wait, so callers pass such errors up, and the session ignores them.
inline bool was_killed(const error& failure) {
  return failure.system_errno == ESRCH;
}

class tracee {
 public:
  explicit tracee(pid_t tid) : tid_(tid) {}

  [[nodiscard]] pid_t tid() const { return tid_; }
  void renumber(pid_t tid) { tid_ = tid; }

  // Blocks until the thread has a wait status, and leaves that to be reaped. Returns nothing for
  // a dead thread group leader, whose status comes only after those of all its threads.
  [[nodiscard]] std::optional<int> peek() const;
  // Takes the status that peek() saw, or the one that has replaced it.
  [[nodiscard]] std::optional<int> reap() const;

  // Loads the registers, and the signal's information, of a stop that was just waited for.
  result<void> note_stop(int wait_status);
  [[nodiscard]] stop_kind last_stop() const { return last_stop_; }
  [[nodiscard]] const siginfo_t& signal_info() const { return signal_info_; }
  // At a signal stop: whether the kernel forced the signal on it. A thread can also send itself
  // one that looks like a fault, which then arrives on the way out of that system call.
  [[nodiscard]] bool faulted() const;
  result<void> set_signal_info(const siginfo_t& info);

  [[nodiscard]] const registers& regs() const { return regs_; }
  // Changes reach the thread at flush(), or when it is resumed.
  registers& edit_regs() {
    dirty_ = true;
    return regs_;
  }
  result<void> flush();
  // Takes the values as they are once the kernel has vetted them.
  result<void> store_regs(const registers& values);
  [[nodiscard]] bool is_32_bit() const { return regs_.cs != 0x33; }

  // `request` is PTRACE_CONT, _SYSCALL, _SINGLESTEP, _LISTEN or _DETACH.
  result<void> resume(__ptrace_request request, int signal = 0);
  // Also works on a stopped thread, which then stops again before it runs an instruction.
  result<void> interrupt() const;
  result<void> set_options(bool kill_with_tracer) const;

  result<std::uint64_t> event_message() const;
  result<signal_set> blocked_signals() const;
  result<void> set_blocked_signals(signal_set blocked) const;
  // An interrupt can overtake a fault or trap that is already raised.
  [[nodiscard]] bool has_undelivered_fault() const;
  // So can a blocked signal that looks like a fault, which dequeue_synchronous_signal() takes from
  // the queue by mistake. Resuming with it puts it back.
  [[nodiscard]] bool stopped_for_blocked_signal() const;

  // ptrace(2) on this thread; `action` names the request in an error.
  result<long> request(int number, std::uint64_t address, std::uint64_t data,
                       const char* action) const;
  result<long> request(int number, std::uint64_t address, const void* data,
                       const char* action) const {
    return request(number, address, reinterpret_cast<std::uint64_t>(data), action);
  }

 private:
  pid_t tid_;
  stop_kind last_stop_ = stop_kind::interrupt;
  registers regs_{};
  bool dirty_ = false;
  siginfo_t signal_info_{};
};

// The options that every tracee has.
unsigned long trace_options(bool kill_with_tracer);

// The status that waitpid would give for what waitid reported.
int wait_status_of(const siginfo_t& info);

}  // namespace bts
