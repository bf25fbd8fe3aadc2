// SPDX-License-Identifier: MIT
// Resuming threads, and passing their stops on.
#include <algorithm>

#include "gdb/protocol/framing.hpp"
#include "gdb/target/signal_numbers.hpp"
#include "stub.hpp"

namespace bts::gdb {
namespace {

signal_set to_signal_set(const std::vector<int>& gdb_signals) {
  signal_set set;
  for (int signal = 1; signal < NSIG; ++signal)
    set[signal] = std::ranges::count(gdb_signals, to_gdb_signal(signal)) != 0;
  return set;
}

}  // namespace

std::optional<std::string> stub::take_stop() {
  if (!control_.policy.non_stop && !awaits_stop_) return std::nullopt;
  const auto news = control_.take_report();
  if (!news) return std::nullopt;
  if (control_.policy.non_stop) return frame_notification("Stop:" + stop_reply(*news));
  awaits_stop_ = false;
  shared_.on_running(false);
  selected_ = {news->pid, news->tid};
  return frame_packet(stop_reply(*news));
}

stub::reply stub::serve(const request::why_stopped&) {
  if (control_.policy.non_stop) {
    control_.repeat_reports();
    const auto first = control_.take_report();
    answers_why_stopped_ = first.has_value();
    return first ? stop_reply(*first) : "OK";
  }
  auto stopped = target_.threads();
  std::erase_if(stopped, [](const thread* each) { return each->running; });
  if (stopped.empty()) return "W00";
  const auto cause =
      std::ranges::find_if(stopped, [](thread* each) { return each->last_report.has_value(); });
  const thread& which = cause == stopped.end() ? *stopped.front() : **cause;
  select(which);
  return stop_reply(which.last_report.value_or(report{.pid = which.owner->pid, .tid = which.tid}));
}

stub::reply stub::serve(const request::resume_abilities&) {
  return "vCont;c;C;s;S;t;r";
}

stub::reply stub::serve(const request::resume& asked) {
  std::vector<resume_action> actions = asked.actions;
  for (resume_action& action : actions) action.signal = to_linux_signal(action.signal);
  const bool non_stop = control_.policy.non_stop;
  if (!non_stop) shared_.on_running(true);
  control_.resume(actions);
  if (non_stop) return "OK";
  awaits_stop_ = true;
  return std::nullopt;
}

stub::reply stub::serve(const request::resume_selected& asked) {
  request::resume both{{asked.action}};
  if (selected_for_resuming_.tid > 0) {
    both.actions.front().threads = selected_for_resuming_;
  } else {
    both.actions.front().threads.tid = BTS_TRY(selected_thread())->tid;
    both.actions.emplace_back();  // The others run.
  }
  return serve(both);
}

stub::reply stub::serve(const request::interrupt&) {
  control_.interrupt();
  return "OK";
}

stub::reply stub::serve(const request::next_stop&) {
  if (!control_.policy.non_stop) return "OK";
  control_.acknowledge();
  // GDB 13 fails an assertion if it finds several stopped threads on connecting. So the others are
  // left to a notification.
  if (std::exchange(answers_why_stopped_, false)) return "OK";
  const auto news = control_.take_report();
  return news ? stop_reply(*news) : "OK";
}

stub::reply stub::serve(const request::non_stop& asked) {
  if (asked.on != control_.policy.non_stop &&
      std::ranges::any_of(target_.threads(),
                          [](thread* each) { return each->resumed.has_value(); }))
    return error{error_code::not_stopped, "the mode can't change while threads run"};
  control_.policy.non_stop = asked.on;
  control_.acknowledge();
  return "OK";
}

stub::reply stub::serve(const request::thread_events& asked) {
  control_.policy.report_threads = asked.on;
  return "OK";
}

stub::reply stub::serve(const request::pass_signals& asked) {
  control_.policy.passed = to_signal_set(asked.signals);
  return "OK";
}

stub::reply stub::serve(const request::program_signals& asked) {
  control_.policy.kept_at_detach = to_signal_set(asked.signals);
  return "OK";
}

}  // namespace bts::gdb
