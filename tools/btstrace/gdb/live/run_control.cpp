// SPDX-License-Identifier: MIT
#include "run_control.hpp"

#include <algorithm>
#include <utility>

#include "support/proc_files.hpp"

namespace bts::gdb {
namespace {

const resume_action* action_for(const thread& which, std::span<const resume_action> actions) {
  if (which.owner->unannounced_parent != 0) return nullptr;
  const auto found = std::ranges::find_if(actions, [&](const resume_action& action) {
    return action.threads.matches(which.owner->pid, which.tid);
  });
  return found == actions.end() ? nullptr : &*found;
}

// These may change for as long as the report waits its turn.
void add_particulars(stop_report& news, const thread& which) {
  const auto either = [&](point_type preferred, point_type other) {
    return which.owner->breakpoints->has(preferred, news.address) ? preferred : other;
  };
  if (news.kind == stop_report::type::breakpoint)
    news.point = either(point_type::software, point_type::hardware);
  if (news.kind == stop_report::type::watchpoint)
    news.point = either(point_type::write_watch, point_type::access_watch);
  if (news.kind == stop_report::type::executed)
    news.program = read_link(proc_path(news.tid, "exe"));
}

error no_such_process(pid_t pid) {
  return {error_code::not_found, "no such process: " + std::to_string(pid)};
}

}  // namespace

result<void> run_control::set_non_stop(bool on) {
  const auto is_resumed = [](const thread* each) { return each->resumed.has_value(); };
  if (on != policy_.non_stop && std::ranges::any_of(target_.threads(), is_resumed))
    return error{error_code::not_stopped, "the mode can't change while threads run"};
  policy_.non_stop = on;
  acknowledge();
  return {};
}

stop_report run_control::take_in(session started, bool attached) {
  const pid_t pid = target_.adopt(std::move(started), attached).pid;
  const auto threads = target_.threads({pid});
  for (thread* each : threads) each->record_from_start = record_from_start;
  thread& first = *threads.front();
  first.last_report = {.pid = pid, .tid = first.tid, .signal = attached ? 0 : SIGTRAP};
  return *first.last_report;
}

result<stop_report> run_control::launch(launch_request wanted) {
  return take_in(BTS_TRY(launcher_.launch(std::move(wanted))), false);
}

result<stop_report> run_control::attach(pid_t pid) {
  const bool was_stopped = scheduler_state(pid) == 'T';
  stop_report first = take_in(BTS_TRY(launcher_.attach(pid)), true);
  target_.find_process(first.pid)->needs_sigcont = was_stopped;
  return first;
}

bool run_control::was_attached(pid_t pid) {
  const process* found = target_.find_process(pid);
  return found != nullptr && found->attached;
}

void run_control::resume(std::span<const resume_action> actions) {
  if (!policy_.non_stop) on_running(true);
  std::vector<thread*> chosen;
  for (thread* each : target_.threads()) {
    const resume_action* action = action_for(*each, actions);
    // GDB wrote the packet before it saw the report, and takes these for running.
    const bool crossed =
        in_flight_ && (in_flight_->tid == each->tid || in_flight_->child == each->tid);
    if (action == nullptr || crossed) continue;
    if (action->kind == resume_action::type::stop) {
      runner_.request_stop(*each, 0);
    } else if (!each->resumed) {
      each->resumed = *action;
      each->last_report.reset();
      if (action->signal != 0) each->signal_to_deliver = action->signal;
      runner_.review_pending(*each);
      chosen.push_back(each);
    }
  }
  may_be_idle_ |= !policy_.non_stop;
  // There is no point in starting threads only to stop them for a report that is ready.
  if (!policy_.non_stop && has_report()) return;
  for (thread* each : chosen)
    if (!each->pending && !each->running) runner_.carry_on(*each);
}

void run_control::interrupt() {
  if (!policy_.non_stop) {
    interrupt_wanted_ = true;
    return;
  }
  const auto all = target_.threads();
  const auto found = std::ranges::find_if(all, &thread::can_stop);
  if (found != all.end()) runner_.request_stop(**found, SIGINT);
}

// A finished step goes first: if GDB heard of something else before it, it would step again.
thread* run_control::next_reporter() {
  const auto rank = [](const thread* which) {
    return std::pair(which->resumed->kind != resume_action::type::step, which->pending->order);
  };
  thread* best = nullptr;
  for (thread* each : target_.threads())
    if (each->resumed && each->pending && (best == nullptr || rank(each) < rank(best))) best = each;
  return best;
}

stop_report run_control::take_pending(thread& which) {
  stop_report taken = *std::exchange(which.pending, std::nullopt);
  add_particulars(taken, which);
  which.last_report = taken;
  which.resumed.reset();
  // Any stop will do for GDB's own purposes, but the user's Ctrl-C must not be lost in one that GDB
  // passes over in silence.
  if (taken.kind == stop_report::type::stopped || which.stop_wanted == 0) which.stop_wanted.reset();
  if (process* child = target_.find_process(taken.child)) child->unannounced_parent = 0;
  return taken;
}

std::optional<stop_report> run_control::take_oldest() {
  thread* reporter = next_reporter();
  if (reporter != nullptr &&
      (runner_.exits().empty() || reporter->pending->order < runner_.exits().front().order))
    return take_pending(*reporter);
  if (runner_.exits().empty()) return std::nullopt;
  stop_report taken = runner_.exits().front();
  runner_.exits().pop_front();
  return taken;
}

// Whether GDB would wait for ever, because the threads that it resumed have ended.
bool run_control::nothing_runs() {
  auto all = target_.threads();
  const auto idle =
      std::ranges::partition(all, [](thread* each) { return each->resumed.has_value(); });
  // A main thread that leaves before the others sends SIGCHLD, but has no status.
  if (!idle.empty() && idle.size() == all.size() - 1 && all.front()->is_zombie()) {
    all.front()->resumed.reset();
    may_be_idle_ = true;
  }
  may_be_idle_ |= runner_.take_has_lost_thread();
  if (!std::exchange(may_be_idle_, false) || !policy_.report_nothing_runs) return false;
  const auto is_active = [](const thread* each) {
    // A thread that has left its stop unasked is being killed, with its whole process.
    return !each->is_zombie() && (each->resumed || scheduler_state(each->tid) != 't');
  };
  if (std::ranges::any_of(all, is_active)) return false;
  // A zombie that is alone is about to report the end of its process.
  if (all.empty() ? policy_.non_stop : std::ranges::all_of(all, &thread::is_zombie)) return false;
  // A thread that is being killed stops once more on its way.
  if (!runner_.take_status(-1)) return true;
  may_be_idle_ = true;
  raise(SIGCHLD);  // To be asked again.
  return false;
}

void run_control::forget_idleness() {
  may_be_idle_ = false;
  runner_.take_has_lost_thread();
}

bool run_control::has_report() {
  return !runner_.exits().empty() || next_reporter() != nullptr || interrupt_wanted_;
}

// If every thread has something else to report, the interrupt waits for the next resumption.
void run_control::place_interrupt() {
  auto candidates = target_.threads();
  std::erase_if(candidates, [](const thread* each) { return each->running || !each->resumed; });
  const auto free = std::ranges::find_if(candidates, [](thread* each) { return !each->pending; });
  if (free != candidates.end()) runner_.request_stop(**free, SIGINT);
  interrupt_wanted_ = free == candidates.end() && !candidates.empty();
}

std::optional<stop_report> run_control::take_report() {
  if (in_flight_ || (!has_report() && !nothing_runs())) return std::nullopt;
  const stop_report idle{.kind = stop_report::type::nothing_runs};
  if (policy_.non_stop) return in_flight_ = take_oldest().value_or(idle);

  runner_.halt();
  if (interrupt_wanted_) place_interrupt();
  stop_report taken = take_oldest().value_or(idle);
  for (thread* each : target_.threads()) each->resumed.reset();
  forget_idleness();
  on_running(false);
  return taken;
}

std::optional<stop_report> run_control::take_report_of(pid_t tid) {
  thread* which = target_.find_thread(tid);
  if (which == nullptr || !which->pending || which->resumed) return std::nullopt;
  return take_pending(*which);
}

std::optional<stop_report> run_control::current_report() {
  auto stopped = target_.threads();
  std::erase_if(stopped, [](const thread* each) { return each->running; });
  if (stopped.empty()) return std::nullopt;
  for (const thread* each : stopped)
    if (each->last_report) return each->last_report;
  return stop_report{.pid = stopped.front()->owner->pid, .tid = stopped.front()->tid};
}

void run_control::repeat_reports() {
  in_flight_.reset();
  for (thread* each : target_.threads()) {
    if (each->resumed || each->running || each->owner->unannounced_parent != 0) continue;
    each->resumed.emplace();
    if (!each->pending) runner_.hold(*each, each->last_report.value_or(stop_report{}));
  }
}

void run_control::disconnect() {
  runner_.halt();
  for (const pid_t pid : unannounced_children(0)) static_cast<void>(detach(pid));
  for (thread* each : target_.threads()) {
    if (!each->is_zombie()) each->owner->breakpoints->remove_all(each->tracer(), each->tid);
    static_cast<void>(each->tracer().catch_system_calls(each->tid, nullptr));
    each->resumed.reset();
    each->stop_wanted.reset();
    // Only a signal means anything to the next GDB.
    for (auto* held : {&each->pending, &each->last_report})
      if (*held && (*held)->kind != stop_report::type::signal) held->reset();
  }
  runner_.exits().clear();
  in_flight_.reset();
  interrupt_wanted_ = false;
  forget_idleness();
  policy_ = {};
  on_running(false);
}

// Of every process, if `pid` is 0.
std::vector<pid_t> run_control::unannounced_children(pid_t pid) {
  std::vector<pid_t> children = target_.pids();
  std::erase_if(children, [&](pid_t each) {
    const pid_t parent = target_.find_process(each)->unannounced_parent;
    return parent == 0 || (pid != 0 && parent != pid);
  });
  return children;
}

bool run_control::ended_unreported(pid_t pid) {
  return std::ranges::any_of(runner_.exits(), [&](const stop_report& each) {
    return each.pid == pid && each.kind == stop_report::type::process_exited;
  });
}

void run_control::drop_exits(pid_t pid) {
  std::erase_if(runner_.exits(), [&](const stop_report& each) { return each.pid == pid; });
  forget_idleness();
}

result<void> run_control::detach(pid_t pid) {
  if (target_.find_process(pid) == nullptr && !ended_unreported(pid)) return no_such_process(pid);
  runner_.halt({pid});
  for (const pid_t child : unannounced_children(pid)) BTS_TRY(detach(child));
  for (const thread* each : target_.threads({pid})) {
    const auto& why = each->pending ? each->pending : each->last_report;
    if (why && why->kind == stop_report::type::signal && !policy_.kept_at_detach[why->signal])
      static_cast<void>(each->tracer().drop_signal(each->tid));
  }
  if (const process* leaving = target_.find_process(pid)) BTS_TRY(leaving->tracer->detach(pid));
  target_.remove_process(pid);
  drop_exits(pid);
  return {};
}

result<void> run_control::kill(pid_t pid) {
  const process* victim = target_.find_process(pid);
  if (victim == nullptr && !ended_unreported(pid)) return no_such_process(pid);
  if (victim != nullptr) BTS_TRY(victim->tracer->kill(pid));
  runner_.wait_until([&] { return target_.find_process(pid) == nullptr; });
  for (const pid_t child : unannounced_children(pid)) BTS_TRY(kill(child));
  drop_exits(pid);
  return {};
}

}  // namespace bts::gdb
