// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <utility>

#include "debuggee.hpp"

namespace bts::gdb {

// Starts and stops single threads, and takes the library's stops. Each stop is either dealt with
// here or held as the thread's pending report, among which run_control chooses.
//
// SIGCHLD must be blocked, and nothing else in the program may wait for an unnamed child.
class thread_runner {
 public:
  thread_runner(debuggee& target, const run_policy& policy) : target_(target), policy_(policy) {}

  // GDB and the program are in one terminal's foreground, so both get its Ctrl-C and Ctrl-Z. They
  // are GDB's: the program's are dropped, and GDB passes Ctrl-C on as an interrupt.
  bool shares_terminal = false;
  // Ctrl-\ is the program's only while that runs.
  void note_quit_key();
  // Gets the statuses of children that are not being debugged.
  std::function<void(pid_t, int)> on_other_child;

  // Handles the statuses that are ready, for a bounded time. Returns whether more may be.
  bool collect();
  // Handles one status of `wanted`, or of any child if that is -1. Returns whether there was one.
  bool take_status(pid_t wanted);
  void wait_until(const std::function<bool()>& done);

  // Runs a stopped thread as GDB last asked, or holds the stop that GDB has asked for since.
  void carry_on(thread& which);
  // The thread will hold a report that shows `shown_signal`, unless it has another first.
  void request_stop(thread& which, int shown_signal);
  // Stops the threads, and waits until they have. GDB is not told.
  void halt(thread_pattern threads = {});

  void hold(thread& which, stop_report news);
  // Drops a report that GDB, by what it has done since the thread stopped, no longer wants.
  void review_pending(thread& which);
  // The reports of threads and processes that are gone, oldest first.
  std::deque<stop_report>& exits() { return exits_; }
  // Whether any thread has ended since the last call, reported or not.
  bool take_has_lost_thread() { return std::exchange(has_lost_thread_, false); }

 private:
  void on_stop(const stop& stopped);
  void on_signal(thread& which, int signal);
  void on_step(thread& which);
  void on_clone(thread& parent, pid_t tid);
  void on_fork(thread& parent, pid_t pid, bool shares_memory);
  void on_exit(const stop& stopped);
  void start(thread& which);

  debuggee& target_;
  const run_policy& policy_;
  std::deque<stop_report> exits_;
  std::optional<thread_pattern> halting_;
  std::uint64_t reports_made_ = 0;
  bool has_lost_thread_ = false;
};

}  // namespace bts::gdb
