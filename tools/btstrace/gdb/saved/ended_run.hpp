// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "gdb/inferior.hpp"

namespace bts::gdb {

// The execution of a saved trace: one process that stands at its end. GDB replays the history by
// itself, so it asks us to resume only when it wants to go beyond that.
class ended_run final : public execution {
 public:
  ended_run(stop_report end, std::set<pid_t> tids) : end_(std::move(end)), tids_(std::move(tids)) {}

  run_policy& policy() override { return policy_; }
  result<void> set_non_stop(bool on) override {
    if (on) return refusal("has no non-stop mode");
    return {};
  }

  result<stop_report> launch(launch_request /*wanted*/) override { return refusal("can't be run"); }
  result<stop_report> attach(pid_t /*pid*/) override { return refusal("has no other processes"); }
  bool was_attached(pid_t /*pid*/) override { return true; }
  result<void> detach(pid_t /*pid*/) override {
    is_open_ = false;
    return {};
  }
  result<void> kill(pid_t pid) override { return detach(pid); }
  std::vector<pid_t> processes() override {
    return is_open_ ? std::vector{end_.pid} : std::vector<pid_t>();
  }
  void disconnect() override { pending_.reset(); }

  void resume(std::span<const resume_action> actions) override {
    const pid_t named = actions.front().threads.tid;
    pending_ = {.kind = stop_report::type::history_ends,
                .pid = end_.pid,
                .tid = tids_.contains(named) ? named : end_.tid};
  }
  void interrupt() override {}
  bool collect() override { return false; }

  std::optional<stop_report> take_report() override {
    return std::exchange(pending_, std::nullopt);
  }
  void acknowledge() override {}
  std::optional<stop_report> take_report_of(pid_t /*tid*/) override { return std::nullopt; }
  std::optional<stop_report> current_report() override {
    return is_open_ ? std::optional(end_) : std::nullopt;
  }
  void repeat_reports() override {}

 private:
  static error refusal(const std::string& what) {
    return {error_code::unsupported, "a saved trace " + what};
  }

  stop_report end_;
  std::set<pid_t> tids_;
  run_policy policy_;
  std::optional<stop_report> pending_;
  bool is_open_ = true;
};

}  // namespace bts::gdb
