// SPDX-License-Identifier: MIT
#include "thread_runner.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "messages.hpp"

namespace bts::gdb {
namespace {

// Small enough that a busy program can't keep GDB's packets waiting.
constexpr int statuses_at_once = 64;

bool is_in_step_range(const thread& which) {
  if (!which.resumed || which.resumed->range_start == which.resumed->range_end) return false;
  const auto pc = which.pc();
  return pc && *pc >= which.resumed->range_start && *pc < which.resumed->range_end &&
         !which.owner->breakpoints->has_breakpoint(*pc);
}

bool is_keystroke_for_gdb(process& receiver, const siginfo_t& info) {
  if (info.si_code != SI_KERNEL || getpgid(receiver.pid) != getpgrp()) return false;
  if (info.si_signo == SIGQUIT) return std::exchange(receiver.has_stale_quit, false);
  return info.si_signo == SIGINT || info.si_signo == SIGTSTP;
}

// A function that GDB calls returns to a breakpoint on the stack, which faults instead of trapping.
bool is_fault_at_breakpoint(const thread& which, const siginfo_t& info) {
  if (info.si_signo != SIGSEGV || info.si_code != SEGV_ACCERR) return false;
  const auto pc = which.pc();
  return pc && *pc == reinterpret_cast<std::uint64_t>(info.si_addr) &&
         which.owner->breakpoints->has_breakpoint(*pc);
}

}  // namespace

bool thread_runner::collect() {
  for (int count = 0; count < statuses_at_once; ++count)
    if (!take_status(-1)) return false;
  // The kernel offers children in a fixed order, in which a busy thread could starve the rest.
  std::vector<pid_t> tids;
  for (const thread* each : target_.threads()) tids.push_back(each->tid);
  for (const pid_t tid : tids) take_status(tid);
  return true;
}

bool thread_runner::take_status(pid_t wanted) {
  int status = 0;
  const pid_t tid = waitpid(wanted, &status, __WALL | WNOHANG);
  if (tid <= 0) return false;
  if (const auto tracer = target_.session_of(tid)) {
    const auto stopped = tracer->handle(tid, status);
    if (!stopped)
      tool::warn(stopped.error().text());
    else if (*stopped)
      on_stop(**stopped);
  } else if (on_other_child) {
    on_other_child(tid, status);
  }
  return true;
}

void thread_runner::on_stop(const stop& stopped) {
  process* owner = target_.find_process(stopped.pid);
  if (owner == nullptr) return;
  if (stopped.reason == stop_reason::exited) return on_exit(stopped);
  thread* found = stopped.reason == stop_reason::executed
                      ? &target_.replace_program(*owner, stopped.child)
                      : target_.find_thread(stopped.tid);
  if (found == nullptr) return;
  thread& which = *found;
  which.running = false;

  using type = stop_report::type;
  switch (stopped.reason) {
    case stop_reason::signal:
      return on_signal(which, stopped.signal);
    case stop_reason::breakpoint:
      if (!owner->breakpoints->should_stop(which, stopped.address)) break;
      return hold(which, {.kind = type::breakpoint, .address = stopped.address});
    case stop_reason::watchpoint:
      return hold(which, {.kind = type::watchpoint, .address = stopped.address});
    case stop_reason::stepped:
      return on_step(which);
    case stop_reason::system_call_entered:
      return hold(which,
                  {.kind = type::call_entered, .call_number = static_cast<int>(stopped.address)});
    case stop_reason::system_call_returned:
      return hold(which,
                  {.kind = type::call_returned, .call_number = static_cast<int>(stopped.address)});
    case stop_reason::cloned:
      return on_clone(which, stopped.child);
    case stop_reason::forked:
    case stop_reason::vforked:
      return on_fork(which, stopped.child, stopped.reason == stop_reason::vforked);
    case stop_reason::vfork_done:
      which.waits_for_vfork = false;
      if (!policy_.report_forks) break;
      return hold(which, {.kind = type::vfork_done});
    case stop_reason::executed:
      return hold(which, {.kind = policy_.report_execs ? type::executed : type::stepped});
    case stop_reason::interrupted:
    case stop_reason::triggered:
    case stop_reason::exited:
      break;
  }
  carry_on(which);
}

void thread_runner::on_signal(thread& which, int signal) {
  const auto info = which.tracer().get_signal_info(which.tid);
  if (info && shares_terminal && is_keystroke_for_gdb(*which.owner, *info)) {
    static_cast<void>(which.tracer().drop_signal(which.tid));
    return carry_on(which);
  }
  if (info && is_fault_at_breakpoint(which, *info)) {
    static_cast<void>(which.tracer().drop_signal(which.tid));
    return hold(which, {.kind = stop_report::type::breakpoint,
                        .address = reinterpret_cast<std::uint64_t>(info->si_addr)});
  }
  hold(which, {.kind = stop_report::type::signal, .signal = signal});
  if (halting_ || which.stop_wanted || !which.resumed) return;
  review_pending(which);
  if (!which.pending) start(which);
}

void thread_runner::note_quit_key() {
  for (const pid_t pid : target_.pids())
    if (std::ranges::none_of(target_.threads({pid}), [](thread* each) { return each->running; }))
      target_.find_process(pid)->has_stale_quit = true;
}

void thread_runner::on_step(thread& which) {
  if (is_in_step_range(which)) return carry_on(which);
  hold(which, {.kind = stop_report::type::stepped});
}

void thread_runner::on_clone(thread& parent, pid_t tid) {
  thread& child = target_.add_thread(*parent.owner, tid);
  child.record_from_start = parent.recorded || parent.record_from_start;
  child.resumed.emplace();
  if (policy_.report_threads)
    hold(child, {.kind = stop_report::type::thread_created});
  else
    carry_on(child);
  carry_on(parent);
}

void thread_runner::on_fork(thread& parent, pid_t pid, bool shares_memory) {
  thread& child = target_.add_child(*parent.owner, pid, shares_memory);
  child.record_from_start = parent.recorded || parent.record_from_start;
  parent.waits_for_vfork = shares_memory;
  if (policy_.report_forks)
    return hold(parent,
                {.kind = shares_memory ? stop_report::type::vforked : stop_report::type::forked,
                 .child = pid});
  if (const auto detached = parent.tracer().detach(pid); !detached)
    tool::warn(detached.error().text());
  target_.remove_process(pid);
  carry_on(parent);
}

void thread_runner::on_exit(const stop& stopped) {
  const bool is_last = stopped.tid == stopped.pid;
  const bool is_known = target_.find_process(stopped.pid)->unannounced_parent == 0;
  if (is_last)
    target_.remove_process(stopped.pid);
  else
    target_.remove_thread(stopped.tid);
  has_lost_thread_ = true;
  if (!is_known || (!is_last && !policy_.report_threads)) return;
  exits_.push_back(
      {.kind = is_last ? stop_report::type::process_exited : stop_report::type::thread_exited,
       .pid = stopped.pid,
       .tid = stopped.tid,
       .wait_status = stopped.wait_status,
       .order = ++reports_made_});
}

void thread_runner::request_stop(thread& which, int shown_signal) {
  if (!which.resumed || which.pending || which.stop_wanted) return;
  which.stop_wanted = shown_signal;
  if (!which.running) return carry_on(which);
  // This fails only for a thread that is ending, which is reported too.
  static_cast<void>(which.tracer().interrupt(which.tid));
}

// The timeout is for a main thread that ends on its way to a stop: no status tells of that.
void thread_runner::wait_until(const std::function<bool()>& done) {
  constexpr timespec patience{.tv_nsec = 50'000'000};
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  bool more = collect();
  for (; !done(); more = collect())
    if (!more) sigtimedwait(&child_signal, nullptr, &patience);
  if (more) raise(SIGCHLD);  // For the event loop, in place of the one that was taken here.
}

void thread_runner::halt(thread_pattern threads) {
  halting_ = threads;
  for (const thread* each : target_.threads(threads))
    if (each->can_stop()) static_cast<void>(each->tracer().interrupt(each->tid));
  wait_until([&] { return std::ranges::none_of(target_.threads(threads), &thread::can_stop); });
  halting_.reset();
}

void thread_runner::hold(thread& which, stop_report news) {
  news.pid = which.owner->pid;
  news.tid = which.tid;
  news.order = ++reports_made_;
  which.pending = news;
}

// A stop that is of no interest to GDB may have come in place of an interruption that it wants.
void thread_runner::carry_on(thread& which) {
  if (which.stop_wanted)
    hold(which, {.kind = stop_report::type::stopped, .signal = *which.stop_wanted});
  else if (which.resumed && !(halting_ && halting_->matches(which.owner->pid, which.tid)))
    start(which);
}

void thread_runner::start(thread& which) {
  int signal = std::exchange(which.signal_to_deliver, 0);
  // As under GDB alone, a process that the user has seen stopped runs when told to.
  if (signal == SIGSTOP && !policy_.passed[SIGSTOP]) {
    static_cast<void>(which.tracer().drop_signal(which.tid));
    signal = 0;
  }
  if (std::exchange(which.owner->needs_sigcont, false)) ::kill(which.owner->pid, SIGCONT);
  const auto started = which.resumed->kind == resume_action::type::step
                           ? which.tracer().step(which.tid, signal)
                           : which.tracer().resume(which.tid, signal);
  // A thread that is being killed can't be resumed, but will report its end.
  which.running = started || !which.tracer().is_stopped(which.tid);
  if (which.running) return;
  tool::warn(started.error().text());
  hold(which, {.kind = stop_report::type::stopped});
}

void thread_runner::review_pending(thread& which) {
  if (!which.pending) return;
  const stop_report& held = *which.pending;
  const breakpoint_table& table = *which.owner->breakpoints;
  const bool is_stepping = which.resumed->kind == resume_action::type::step;
  bool is_wanted = true;
  if (held.kind == stop_report::type::breakpoint) {
    const auto pc = which.pc();
    is_wanted = pc && *pc == held.address && table.has_breakpoint(held.address);
  } else if (held.kind == stop_report::type::watchpoint) {
    is_wanted = table.has(point_type::write_watch, held.address) ||
                table.has(point_type::access_watch, held.address);
  } else if (held.kind == stop_report::type::stepped) {
    is_wanted = is_stepping;
  } else if (held.kind == stop_report::type::signal) {
    // GDB has to know of a handler that runs in the middle of a step.
    is_wanted = is_stepping || !policy_.passed[held.signal] || which.signal_to_deliver != 0;
    if (!is_wanted) which.signal_to_deliver = held.signal;
  }
  if (!is_wanted) which.pending.reset();
}

}  // namespace bts::gdb
