// SPDX-License-Identifier: MIT
// Runs threads as GDB asks, and chooses which of their stops it hears of, and when.
#pragma once

#include <bitset>
#include <csignal>
#include <deque>
#include <functional>
#include <optional>
#include <span>

#include "debuggee.hpp"

namespace bts::gdb {

using signal_set = std::bitset<NSIG>;

// What the connected GDB has asked for.
struct run_policy {
  bool non_stop = false;
  bool report_forks = false;  // Otherwise children are let go.
  bool report_execs = false;
  bool report_threads = false;
  bool report_nothing_runs = false;
  signal_set passed;  // Given to the program unreported.
  signal_set kept_at_detach = ~signal_set(1U << SIGINT | 1U << SIGTRAP);
};

// SIGCHLD must be blocked, and this must be the only part of the program that waits for children.
class run_control {
 public:
  explicit run_control(debuggee& target) : target_(target) {}

  run_policy policy;
  // GDB and the program are in one terminal's foreground, so both get its Ctrl-C and Ctrl-Z. They
  // are GDB's: the program's are dropped, and GDB passes Ctrl-C on as an interrupt.
  bool shares_terminal = false;
  // Ctrl-\ is the program's only while that runs.
  void note_quit_key();
  // Gets the statuses of children that are not being debugged.
  std::function<void(pid_t, int)> on_other_child;

  // Handles the statuses that are ready, for a bounded time. Returns whether more may be.
  bool collect();

  // Each thread takes the first action that names it. Signals have Linux's numbers.
  void resume(std::span<const resume_action> actions);
  // Ctrl-C: some thread will report SIGINT, now or when it is next resumed.
  void interrupt();
  // The next thing to tell GDB. In all-stop mode, every thread is stopped if there is one.
  // In non-stop mode, there is no other until this one is acknowledged.
  std::optional<report> take_report();
  void acknowledge() { in_flight_.reset(); }
  // In non-stop mode: makes every stopped thread report again.
  void repeat_reports();

  // Stops the threads, and waits until they have. GDB is not told.
  void halt(thread_pattern threads = {});
  // Leaves everything stopped and free of breakpoints, for the next connection.
  void disconnect();
  // Whether the process has ended, say by a signal from outside, and GDB does not know yet.
  [[nodiscard]] bool ended_unreported(pid_t pid) const;
  // Both also take such a process. GDB hears no more of it.
  result<void> detach(pid_t pid);
  result<void> kill(pid_t pid);

 private:
  bool take_status(pid_t wanted);
  void on_stop(const stop& stopped);
  void on_signal(thread& which, int signal);
  void on_step(thread& which);
  void on_clone(thread& parent, pid_t tid);
  void on_fork(thread& parent, pid_t pid, bool shares_memory);
  void on_exit(const stop& stopped);

  void hold(thread& which, report news);
  void carry_on(thread& which);
  void start(thread& which);
  void request_stop(thread& which, int shown_signal);
  void review_pending(thread& which);
  void wait_until(const std::function<bool()>& done);

  thread* next_reporter();
  report take_pending(thread& which);
  std::optional<report> take_oldest();
  bool nothing_runs();
  void place_interrupt();
  bool has_report();
  void drop_exits(pid_t pid);
  std::vector<pid_t> unannounced_children(pid_t pid);

  debuggee& target_;
  std::deque<report> exits_;
  std::optional<report> in_flight_;
  std::optional<thread_pattern> halting_;
  std::uint64_t reports_made_ = 0;
  bool interrupt_wanted_ = false;  // In all-stop mode.
  bool may_be_idle_ = false;       // A thread has ended since GDB was last told anything.
};

}  // namespace bts::gdb
