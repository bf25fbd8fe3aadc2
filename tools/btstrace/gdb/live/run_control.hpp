// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "debuggee.hpp"
#include "gdb/inferior.hpp"
#include "launcher.hpp"
#include "thread_runner.hpp"

namespace bts::gdb {

// Runs live processes as GDB asks, and chooses which of their stops it hears of, and when.
class run_control final : public execution {
 public:
  run_control(debuggee& target, launcher starter)
      : target_(target), launcher_(std::move(starter)) {}

  bool record_from_start = false;  // For new processes; see thread::record_from_start.
  // In all-stop mode, called as the program starts to run and when it has stopped.
  std::function<void(bool running)> on_running = [](bool) {};

  thread_runner& runner() { return runner_; }
  [[nodiscard]] std::uint64_t ring_records() const { return launcher_.ring_records(); }
  // Whether the process has ended, say by a signal from outside, and GDB does not know yet.
  [[nodiscard]] bool ended_unreported(pid_t pid);

  run_policy& policy() override { return policy_; }
  result<void> set_non_stop(bool on) override;
  result<stop_report> launch(launch_request wanted) override;
  result<stop_report> attach(pid_t pid) override;
  bool was_attached(pid_t pid) override;
  result<void> detach(pid_t pid) override;
  result<void> kill(pid_t pid) override;
  std::vector<pid_t> processes() override { return target_.pids(); }
  void disconnect() override;
  void resume(std::span<const resume_action> actions) override;
  void interrupt() override;
  bool collect() override { return runner_.collect(); }
  std::optional<stop_report> take_report() override;
  void acknowledge() override { in_flight_.reset(); }
  std::optional<stop_report> take_report_of(pid_t tid) override;
  std::optional<stop_report> current_report() override;
  void repeat_reports() override;

 private:
  stop_report take_in(session started, bool attached);
  thread* next_reporter();
  stop_report take_pending(thread& which);
  std::optional<stop_report> take_oldest();
  bool nothing_runs();
  void forget_idleness();
  void place_interrupt();
  bool has_report();
  void drop_exits(pid_t pid);
  std::vector<pid_t> unannounced_children(pid_t pid);

  debuggee& target_;
  launcher launcher_;
  run_policy policy_;
  thread_runner runner_{target_, policy_};
  std::optional<stop_report> in_flight_;  // In non-stop mode: sent, and not yet acknowledged.
  bool interrupt_wanted_ = false;         // In all-stop mode.
  bool may_be_idle_ = false;              // Whether it is worth finding out if anything still runs.
};

}  // namespace bts::gdb
