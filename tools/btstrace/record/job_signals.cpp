// SPDX-License-Identifier: MIT
#include "record/job_signals.hpp"

#include <algorithm>

#include "record/process_status.hpp"

namespace bts::tool {
namespace {

using namespace std::chrono_literals;

// How far apart the recorder and the program may see one signal.
constexpr auto echo_time = 250ms;
// How long a program may take to tidy the terminal between Ctrl-Z and stopping itself.
constexpr auto tidying_time = 5s;
// The job's other processes need the recorder to pass them their own stop signals.
constexpr auto settling_time = 50ms;

}  // namespace

bool is_stop_signal(int signal) {
  return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

bool is_from_keyboard(const received_signal& signal) {
  return signal.from_kernel && (signal.number == SIGINT || signal.number == SIGQUIT);
}

void job_signals::recorder_got(const received_signal& signal) {
  const timed_signal now{signal.number, steady_clock::now()};
  if (signal.number == SIGCONT) {
    stop_request_.reset();
  } else if (is_stop_signal(signal.number)) {
    stop_request_ = now;
  } else if (!is_from_keyboard(signal) && !ending_) {
    const auto delivered = last_delivered_[signal.number];
    if (delivered && now.time - *delivered <= echo_time) return;
    if (!process_status(program_).has_pending(signal.number)) ending_ = now;
  }
}

void job_signals::program_gets(int signal) {
  const moment now = steady_clock::now();
  last_delivered_[signal] = now;
  if (ending_ && ending_->number == signal) ending_.reset();
  if (signal == SIGCONT) program_stop_.reset();
  if (!is_stop_signal(signal)) return;
  const process_status status(program_);
  if (!status.catches(signal) && !status.ignores(signal)) program_stop_ = {signal, now};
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

// A program that was stopped alone may be continued alone, and then needs a running recorder.
moment job_signals::stop_deadline() const {
  if (!stop_request_ || !program_stop_ || program_stop_->time - stop_request_->time > tidying_time)
    return never;
  return std::max(stop_request_->time, program_stop_->time) + settling_time;
}

moment job_signals::next_deadline() const {
  return std::min(ending_deadline(), stop_deadline());
}

}  // namespace bts::tool
