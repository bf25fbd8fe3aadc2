// SPDX-License-Identifier: MIT
#include "record/recording_loop.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include <bts/trigger.hpp>

#include "privileges.hpp"
#include "record/resources.hpp"
#include "support/proc_files.hpp"

namespace bts::tool {
namespace {

// Long enough for a child that its parent did not wait for, short enough not to hang on a daemon.
constexpr std::chrono::seconds descendant_patience(1);
// A thread that is interrupted just as it is stopped by a signal does not report until SIGCONT.
constexpr std::chrono::seconds snapshot_patience(2);
constexpr std::chrono::milliseconds reaping_interval(100);
constexpr unsigned most_ready_stops = 1000;

// The first child that has a status, which is left in place: 0 if none has, -1 if there is no
// child.
pid_t peek_at_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0 ? info.si_pid : -1;
}

}  // namespace

bool can_have_other_children() {
  return getpid() == 1 || peek_at_children() >= 0;
}

result<void> recording_loop::run() {
  if (plan_.duration) duration_over_ = steady_clock::now() + *plan_.duration;
  if (plan_.has_other_children) reap_other_children();
  if (keeper_->streams()) console_->start_progress();
  if (plan_.launched)
    if (const auto loss = privilege_lost_to_tracing(session_->pid())) console_->warning(*loss);
  set_alarm();
  BTS_TRY(session_->resume_all());

  while (!session_->finished() && !leaving_) {
    BTS_TRY(keeper_->writer().status());
    BTS_TRY(reserves::status());
    const std::optional<stop> stopped = BTS_TRY(session_->wait_once());
    const bool has_mail = signal_inbox::has_mail();
    if (has_mail)
      for (const received_signal& signal : signal_inbox::take()) on_signal(signal);
    if (stopped) BTS_TRY(serve(*stopped));
    if (has_mail) BTS_TRY(check_deadlines());
    if (!unsaved_exits_.empty()) BTS_TRY(save_ended_threads());
    if (snapshot_due_ && (awaited_.empty() || leaving_)) BTS_TRY(end_snapshot());
  }
  return {};
}

// The parent of a process that has ended is most often waiting at its SIGCHLD, and can run on while
// the child is being saved.
result<void> recording_loop::save_ended_threads() {
  const stop last = unsaved_exits_.back();
  auto served = serve_ready_stops(last.tid == last.pid ? 2 : 0);
  for (const stop& exit : std::exchange(unsaved_exits_, {}))
    keeper_->thread_exited(*session_, exit);
  return served;
}

result<void> recording_loop::serve_ready_stops(unsigned most) {
  for (unsigned served = 0; served < most && !session_->finished(); ++served) {
    const std::optional<stop> stopped = BTS_TRY(session_->poll());
    if (!stopped) break;
    BTS_TRY(serve(*stopped));
  }
  return {};
}

result<void> recording_loop::serve(const stop& stopped) {
  awaited_.erase(stopped.tid);
  switch (stopped.reason) {
    case stop_reason::exited:
      held_.erase(stopped.tid);
      if (stopped.tid == known_ordinary_) known_ordinary_ = 0;
      unsaved_exits_.push_back(stopped);
      if (stopped.tid == session_->pid() && !outcome_.wait_status)
        program_ended(stopped.wait_status);
      return {};
    case stop_reason::signal:
      if (would_fault_for_ever(stopped)) return let_crash(stopped.pid);
      if (stopped.pid == session_->pid()) {
        const moment before = job_.next_deadline();
        job_.program_gets(stopped.signal);
        if (job_.next_deadline() < before) set_alarm();
      }
      return resume(stopped.tid, stopped.signal);
    case stop_reason::executed:
      if (const auto loss = privilege_lost_to_tracing(stopped.pid)) console_->warning(*loss);
      return resume(stopped.tid, 0);
    case stop_reason::triggered:
      save_triggered_snapshot();
      return resume(stopped.tid, 0);
    default:
      return resume(stopped.tid, 0);
  }
}

// Linux drops the fatal signals of a namespace's first process, such as a container's main program,
// for as long as that is traced.
bool recording_loop::would_fault_for_ever(const stop& stopped) {
  const int signal = stopped.signal;
  if (signal != SIGSEGV && signal != SIGBUS && signal != SIGILL && signal != SIGFPE) return false;
  if (stopped.pid == known_ordinary_) return false;
  if (innermost_id(stopped.pid) != 1) {
    known_ordinary_ = stopped.pid;
    return false;
  }
  const result<siginfo_t> info = session_->get_signal_info(stopped.tid);
  return info && info->si_code > 0 && !is_in_set(proc_status(stopped.tid), "SigCgt", signal);
}

// The instruction then faults again.
result<void> recording_loop::let_crash(pid_t pid) {
  keeper_->note_crash();
  return session_->detach(pid);
}

result<void> recording_loop::resume(pid_t tid, int signal) {
  if (snapshot_due_) {
    held_[tid] = signal;
    return {};
  }
  auto resumed = session_->resume(tid, signal);
  // A stopped thread can be killed, and will then report its exit.
  if (!resumed && resumed.error().code == error_code::not_found) return {};
  return resumed;
}

void recording_loop::program_ended(int wait_status) {
  outcome_.wait_status = wait_status;
  if (plan_.waits_for_descendants) return;
  patience_over_ = steady_clock::now() + descendant_patience;
  set_alarm();
}

void recording_loop::on_signal(const received_signal& signal) {
  if (signal.number == SIGUSR1) {
    begin_snapshot();
  } else if (plan_.launched && !outcome_.wait_status) {
    job_.tool_got(signal);
  } else if (is_stop_signal(signal.number)) {
    // Saying so at SIGTTOU would raise it again.
    if (signal.number == SIGTSTP)
      console_->warning("not suspending, which would freeze the program; Ctrl-C detaches");
  } else if (signal.number != SIGCONT) {
    outcome_.ending_signal = signal.number;
    leaving_ = true;
  }
}

result<void> recording_loop::check_deadlines() {
  // On a busy machine, the stop that shows a signal to be the program's too may still be waiting.
  if (steady_clock::now() >= job_.next_deadline()) BTS_TRY(serve_ready_stops(most_ready_stops));
  if (const auto signal = job_.take_stop_signal()) {
    console_->erase_progress();
    signal_inbox::suspend(*signal);
  }
  if (const auto signal = job_.take_ending_signal()) {
    outcome_.ending_signal = *signal;
    leaving_ = true;
  }
  const moment now = steady_clock::now();
  if (now >= patience_over_)
    console_->warning(
        "the program has ended, and processes that it started run on untraced; "
        "--wait follows them to their end");
  if (now >= std::min(duration_over_, patience_over_)) leaving_ = true;
  if (now >= next_reaping_) reap_other_children();
  if (now >= snapshot_due_.value_or(never)) awaited_.clear();
  console_->update_progress(keeper_->writer().records_written(), keeper_->writer().bytes_written());
  if (!leaving_) set_alarm();
  return {};
}

void recording_loop::set_alarm() const {
  signal_inbox::wake_at(std::min({duration_over_, patience_over_, snapshot_due_.value_or(never),
                                  next_reaping_, job_.next_deadline(), console_->next_progress()}));
}

// The status of such a child hides those of the traced threads, which makes each wait slow.
void recording_loop::reap_other_children() {
  for (pid_t child = 0; (child = peek_at_children()) > 0;) {
    if (session_->owns(child) || child == session_->pid()) break;
    waitpid(child, nullptr, WNOHANG);
  }
  next_reaping_ = steady_clock::now() + reaping_interval;
}

// Threads that sleep are left alone: an interrupt would make some system calls fail with EINTR.
void recording_loop::begin_snapshot() {
  if (snapshot_due_) return;
  snapshot_due_ = steady_clock::now() + snapshot_patience;
  if (keeper_->streams() || session_->source() == source_kind::step) return;
  for (const thread_info& thread : session_->threads())
    if (!thread.ended && proc_status(thread.tid).text("State").starts_with('R') &&
        session_->interrupt(thread.tid))
      awaited_.insert(thread.tid);
}

void recording_loop::save_triggered_snapshot() {
  const std::uint64_t number = trigger_of(*session_)->number;
  if (const auto saved = keeper_->numbered_snapshot(*session_, number); !saved)
    console_->warning("no snapshot " + std::to_string(number) + ": " + saved.error().text());
  if (number == plan_.most_snapshots)
    console_->inform("that was the last snapshot; --max-snapshots allows more");
}

result<void> recording_loop::end_snapshot() {
  const auto saved = keeper_->snapshot(*session_);
  if (!saved && keeper_->writer().status())
    console_->warning("no snapshot: " + saved.error().text());
  snapshot_due_.reset();
  for (const auto& [tid, signal] : std::exchange(held_, {})) BTS_TRY(resume(tid, signal));
  return keeper_->writer().status();
}

}  // namespace bts::tool
