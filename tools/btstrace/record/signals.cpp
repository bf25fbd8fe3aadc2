// SPDX-License-Identifier: MIT
#include "record/signals.hpp"

#include <algorithm>
#include <atomic>
#include <cerrno>

namespace bts::tool {
namespace {

using namespace std::chrono_literals;

// How far apart the tool and the program may see one signal.
constexpr auto echo_time = 250ms;
// How long a program may take to tidy the terminal between Ctrl-Z and stopping itself.
constexpr auto tidying_time = 5s;
// The job's other processes need the tool to pass them their own stop signals.
constexpr auto settling_time = 50ms;

enum class sender : int { nobody, process, kernel };

constexpr timeval reminder_interval{0, 5000};

std::atomic<bool> mail_waiting;
std::array<std::atomic<sender>, NSIG> senders;
std::array<struct sigaction, NSIG> inherited_actions;

void set_timer(timeval first, timeval interval) {
  const itimerval timer{interval, first};
  setitimer(ITIMER_REAL, &timer, nullptr);
}

bool is_fault(int signal) {
  return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE ||
         signal == SIGTRAP || signal == SIGSYS;
}

void on_signal(int signal, siginfo_t* info, void* /*context*/) {
  const int saved_errno = errno;
  const bool from_kernel = info->si_code > 0;
  if (from_kernel && is_fault(signal)) {
    sigaction(signal, &inherited_actions[signal], nullptr);  // Our own: let it happen again.
  } else if (signal != SIGALRM || !from_kernel) {
    senders[signal] = from_kernel ? sender::kernel : sender::process;
    set_timer(reminder_interval, reminder_interval);
  }
  mail_waiting = true;
  errno = saved_errno;
}

struct sigaction plain_action(sighandler_t handler) {
  struct sigaction action{};
  action.sa_handler = handler;
  return action;
}

struct sigaction action_for(int signal, const struct sigaction& inherited) {
  switch (signal) {
    case SIGPIPE:
    case SIGXFSZ:  // The write fails instead.
      return plain_action(SIG_IGN);
    case SIGCHLD:  // If it were ignored, a detached program's exit status would be lost.
    case SIGURG:
    case SIGWINCH:
      return plain_action(SIG_DFL);
    case SIGINT:  // A shell ignores it in background jobs, where it is still the way to stop us.
    case SIGUSR1:
    case SIGALRM:
      break;
    default:
      if (inherited.sa_handler == SIG_IGN) return inherited;
  }
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO;
  return action;
}

}  // namespace

signal_inbox::signal_inbox() {
  const itimerval none{};
  setitimer(ITIMER_REAL, &none, &inherited_alarm_);
  sigfillset(&caught_);
  sigdelset(&caught_, SIGCHLD);
  sigprocmask(SIG_BLOCK, &caught_, &inherited_mask_);
  for (int signal = 1; signal < NSIG; ++signal) {
    if (sigaction(signal, nullptr, &inherited_actions[signal]) != 0) continue;
    const struct sigaction action = action_for(signal, inherited_actions[signal]);
    sigaction(signal, &action, nullptr);
  }
}

void signal_inbox::open() const {
  sigprocmask(SIG_UNBLOCK, &caught_, nullptr);
}

void signal_inbox::restore_inherited_state() const {
  for (int signal = 1; signal < NSIG; ++signal)
    sigaction(signal, &inherited_actions[signal], nullptr);
  setitimer(ITIMER_REAL, &inherited_alarm_, nullptr);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

bool signal_inbox::has_mail() {
  return mail_waiting;
}

std::vector<received_signal> signal_inbox::take() {
  set_timer({}, {});
  mail_waiting = false;
  std::vector<received_signal> received;
  for (int signal = 1; signal < NSIG; ++signal)
    if (const sender from = senders[signal].exchange(sender::nobody); from != sender::nobody)
      received.push_back({signal, from == sender::kernel});
  return received;
}

void signal_inbox::wake_at(moment time) {
  if (time == never) return;
  const auto left = std::chrono::ceil<std::chrono::microseconds>(time - steady_clock::now());
  const auto microseconds = std::max<std::int64_t>(left.count(), 1);
  set_timer({microseconds / 1'000'000, microseconds % 1'000'000}, reminder_interval);
}

void signal_inbox::suspend(int signal) {
  const struct sigaction stop = plain_action(SIG_DFL);
  struct sigaction ours{};
  sigaction(signal, &stop, &ours);
  raise(signal);
  sigaction(signal, &ours, nullptr);
}

bool is_in_set(const proc_status& status, std::string_view set, int signal) {
  return (status.number(set, 16) >> (signal - 1) & 1) != 0;
}

bool is_stop_signal(int signal) {
  return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool is_from_keyboard(const received_signal& signal) {
  return signal.from_kernel && (signal.number == SIGINT || signal.number == SIGQUIT);
}

void job_signals::tool_got(const received_signal& signal) {
  const timed_signal now{signal.number, steady_clock::now()};
  if (signal.number == SIGCONT) {
    stop_request_.reset();
  } else if (is_stop_signal(signal.number)) {
    stop_request_ = now;
  } else if (!is_from_keyboard(signal) && !ending_) {
    const auto delivered = last_delivered_[signal.number];
    if (delivered && now.time - *delivered <= echo_time) return;
    if (!is_in_set(proc_status(program_), "ShdPnd", signal.number)) ending_ = now;
  }
}

void job_signals::program_gets(int signal) {
  const moment now = steady_clock::now();
  last_delivered_[signal] = now;
  if (ending_ && ending_->number == signal) ending_.reset();
  if (signal == SIGCONT) program_stop_.reset();
  if (!is_stop_signal(signal)) return;
  const proc_status status(program_);
  if (!is_in_set(status, "SigCgt", signal) && !is_in_set(status, "SigIgn", signal))
    program_stop_ = {signal, now};
}

std::optional<int> job_signals::take_ending_signal() {
  if (steady_clock::now() < ending_deadline()) return std::nullopt;
  const int signal = ending_->number;
  ending_.reset();
  return signal;
}

std::optional<int> job_signals::take_stop_signal() {
  if (steady_clock::now() < stop_deadline()) return std::nullopt;
  const int signal = program_stop_->number;
  stop_request_.reset();
  program_stop_.reset();
  return signal;
}

moment job_signals::ending_deadline() const {
  return ending_ ? ending_->time + echo_time : never;
}

// A program that was stopped alone may be continued alone, and then needs a running tool.
moment job_signals::stop_deadline() const {
  if (!stop_request_ || !program_stop_ || program_stop_->time - stop_request_->time > tidying_time)
    return never;
  return std::max(stop_request_->time, program_stop_->time) + settling_time;
}

moment job_signals::next_deadline() const {
  return std::min(ending_deadline(), stop_deadline());
}

}  // namespace bts::tool
