// SPDX-License-Identifier: MIT
// Runs a session from its first stop until the recording ends.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include <bts/session.hpp>

#include "record/console.hpp"
#include "record/signals.hpp"
#include "record/trace_keeper.hpp"

namespace bts::tool {

struct recording_plan {
  bool launched = false;
  bool waits_for_descendants = false;
  // The tool is a container's first process, or has children from before its exec.
  bool has_other_children = false;
  std::optional<std::chrono::nanoseconds> duration;
  std::uint64_t most_snapshots = 0;  // That triggers bring about.
};

// Must be asked before the program is launched.
bool can_have_other_children();

struct recording_outcome {
  std::optional<int> wait_status;  // Of the program, if it ended while it was traced.
  int ending_signal = 0;           // What the tool was told to leave by, if anything.
};

class recording_loop {
 public:
  recording_loop(session& traced, trace_keeper& keeper, console& messages,
                 const recording_plan& plan)
      : session_(&traced), keeper_(&keeper), console_(&messages), plan_(plan), job_(traced.pid()) {}

  // Threads that are still alive when it returns are still traced.
  result<void> run();
  [[nodiscard]] const recording_outcome& outcome() const { return outcome_; }

 private:
  result<void> serve(const stop& stopped);
  result<void> serve_ready_stops(unsigned most);
  result<void> save_ended_threads();
  bool would_fault_for_ever(const stop& stopped);
  result<void> let_crash(pid_t pid);
  result<void> resume(pid_t tid, int signal);
  void program_ended(int wait_status);

  void on_signal(const received_signal& signal);
  result<void> check_deadlines();
  void set_alarm() const;
  void reap_other_children();

  void begin_snapshot();
  result<void> end_snapshot();
  void save_triggered_snapshot();

  session* session_;
  trace_keeper* keeper_;
  console* console_;
  recording_plan plan_;
  job_signals job_;
  recording_outcome outcome_;
  bool leaving_ = false;
  pid_t known_ordinary_ = 0;  // The last process to fault that is not the first of a namespace.
  std::vector<stop> unsaved_exits_;
  moment duration_over_ = never;
  moment next_reaping_ = never;
  moment patience_over_ = never;  // With the descendants of a program that has ended.

  // A busy thread would overwrite its ring while that is being saved, so a snapshot holds it.
  std::optional<moment> snapshot_due_;
  std::set<pid_t> awaited_;
  std::map<pid_t, int> held_;  // With the signal that each is to get.
};

}  // namespace bts::tool
