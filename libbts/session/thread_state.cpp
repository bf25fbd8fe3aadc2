// SPDX-License-Identifier: MIT
#include "session/thread_state.hpp"

#include <algorithm>

#include "support/errors.hpp"
#include "support/monotonic.hpp"

namespace bts {

void session_context::tell(notice::level severity, std::string text) const {
  if (options.on_notice) options.on_notice({severity, std::move(text)});
}

void stop_briefly(const address_space& space) {
  for (traced_thread* thread : space.threads) {
    if (state_of(thread).phase() == thread_phase::running) (void)thread->task.interrupt();
  }
}

void thread_state::add_event(decltype(event::what) what) {
  if (is_left_out_) {
    // With no records, nothing says how it got to an address.
    if (auto* ended = std::get_if<thread_ended>(&what)) {
      ended->pc = 0;
    } else if (!std::holds_alternative<thread_started>(what) &&
               !std::holds_alternative<program_executed>(what)) {
      return;
    }
  }
  // What a running thread has done up to its present position comes first.
  sequence_range held = recording->held();
  while (recording->report_signals()) held = recording->held();
  place_event({held.total, std::move(what)});
  events.make_room(held.oldest, evidence.kept());
}

void thread_state::place_event(event happened) {
  const std::span<const event> earlier = events.all();
  if (!earlier.empty()) happened.sequence = std::max(happened.sequence, earlier.back().sequence);
  if (options.sink != nullptr) options.sink->on_event(info.id, happened);
  evidence.note_event(happened, *recording);
  events.append(std::move(happened));
}

void thread_state::note_handler_entered(std::uint64_t handler) {
  if (auto entered = signals.finish_unseen(handler)) place_event(*std::move(entered));
}

void thread_state::note_handler_returned(sequence_number sequence, signal_returned how) {
  place_event({sequence, how});
  signals.note_handler_returned_unseen(sequence);
}

void thread_state::announce() const {
  if (options.sink != nullptr) options.sink->on_thread(info);
}

bool thread_state::update_name() {
  std::string name = thread_name(task.tid());
  if (name.empty() || name == info.name) return false;
  info.name = std::move(name);
  return true;
}

void thread_state::change_source(source_kind source) {
  if (std::exchange(info.source, source) != source) announce();
}

void thread_state::explain_stepping(const std::string& cause) {
  const auto has_cause = [&](const std::string& told) { return told.find(cause) != told.npos; };
  if (std::ranges::any_of(context_.reasons_for_stepping, has_cause)) return;
  context_.reasons_for_stepping.insert(cause);
  tell(notice::level::warning, "using the step source, which is slow, for " + info.name +
                                   " (thread " + std::to_string(info.tid) + "): " + cause);
}

void thread_state::explain_ptrace_failure() {
  if (std::exchange(context_.has_explained_ptrace, true)) return;
  tell(notice::level::warning, "a ptrace call of " + info.name + " (thread " +
                                   std::to_string(info.tid) +
                                   ") has failed, since a process can have only one tracer; record "
                                   "with --no-children to let it trace its own");
}

void thread_state::note_syscall(const finished_syscall& call) {
  evidence.note_syscall(call);
}

bool thread_state::keeps_output() const {
  return context_.output.is_wanted;
}

result<std::optional<stop_owner>> thread_state::examine(int wait_status) {
  const auto early = std::exchange(examined_early_, std::nullopt);
  if (early && early->first == wait_status) return early->second;
  if (!BTS_TRY(task.note_stop(wait_status))) {
    enter(thread_phase::running);
    return std::nullopt;
  }
  enter(thread_phase::held);
  evidence.drop_stack();

  const stop_kind kind = task.last_stop();
  if ((kind == stop_kind::interrupt || kind == stop_kind::group_stop) &&
      task.has_undelivered_fault()) {
    if (kind == stop_kind::group_stop) control.owe_group_stop();
    BTS_TRY(run_in_kernel());
    return std::nullopt;
  }
  if (task.stopped_for_blocked_signal()) {
    BTS_TRY(run_in_kernel(task.signal_info().si_signo));
    return std::nullopt;
  }
  const stop_owner owner = BTS_TRY(unrecorded_ ? unrecorded_->stopped() : recording->stopped());
  clock_.stopped(position(), owner, kind == stop_kind::system_call && !calls.is_in_call());
  if (events.needs_room()) events.make_room(recording->held().oldest, evidence.kept());
  return owner;
}

bool thread_state::is_stranded() const {
  return phase_ == thread_phase::held && !examined_early_ && !task.was_killed();
}

// Statuses are only peeked at, so they reach the caller's wait loop like any other.
void thread_state::halt_others(halting which) {
  std::vector<thread_state*> interrupted;
  for (traced_thread* member : space->threads) {
    thread_state& other = state_of(member);
    if (&other != this && other.phase_ == thread_phase::running && other.task.interrupt()) {
      interrupted.push_back(&other);
    }
  }
  const std::uint64_t deadline_ns = monotonic_ns() + interrupt_patience_ns;
  for (thread_state* other : interrupted) {
    if (is_awaited(other->task, other->recording.get(), which, deadline_ns))
      other->wait_until_halted();
  }
}

void thread_state::save_current_stack() {
  if (phase_ == thread_phase::exiting || is_left_out_) return;
  evidence.drop_stack();
  if (phase_ == thread_phase::running) {
    if (evidence.save_stack_if_asleep(*recording) || !task.interrupt()) return;
    wait_until_halted();
    if (phase_ != thread_phase::held) return;
  }
  // In every other phase, it has run no instruction since its last stop.
  evidence.save_stack(stack_occasion::snapshot, *recording);
}

void thread_state::wait_until_halted() {
  while (const auto status = task.peek()) {
    const stop_kind kind = classify(*status);
    if (kind == stop_kind::gone || kind == stop_kind::exec) return;
    const auto owner = examine(*status);
    if (!owner) return;
    if (*owner) {
      examined_early_ = {*status, **owner};
      (void)task.flush();
      return;
    }
  }
}

result<void> thread_state::run(run_mode how) {
  if (process->keeps_others_native == this) process->keeps_others_native = nullptr;
  const std::uint64_t began_ns = monotonic_ns();
  if (is_left_out_ && how == run_mode::freely) {
    clock_.resumed(began_ns);
    if (space->extension) space->extension->stand_aside(*this);
    BTS_TRY(task.resume(PTRACE_CONT));
    enter(thread_phase::running);
    return {};
  }
  if (!unrecorded_) {
    const auto started = recording->run(how);
    if (!started && !task.was_killed()) give_up(started.error());
  }
  if (unrecorded_) BTS_TRY(unrecorded_->run(how));
  clock_.resumed(began_ns);
  enter(thread_phase::running);
  return {};
}

result<void> thread_state::run_in_kernel(int signal) {
  clock_.resuming_in_kernel();
  BTS_TRY(task.resume(PTRACE_SYSCALL, signal));
  enter(calls.is_in_call() ? thread_phase::in_call : thread_phase::running);
  return {};
}

void thread_state::give_up(const error& cause) {
  if (is_shortage(cause)) context_.shortage = cause;
  if (space->extension) space->extension->stand_aside(*this);
  recording->finish(true);
  unrecorded_.emplace(*this);
  tell(notice::level::failure, "thread " + std::to_string(task.tid()) + " (" +
                                   thread_name(task.tid()) +
                                   ") runs on unrecorded: " + cause.text());
}

void thread_state::finish_recording() {
  if (process->keeps_others_native == this) process->keeps_others_native = nullptr;
  if (!unrecorded_) recording->finish(false);
  clock_.finish(position());
  if (unrecorded_) return;
  // A ring in the tracer's memory stays smaller than was asked for if it can't grow.
  const sequence_range held = recording->held();
  if (!runs_in_place(info.source) && held.oldest > 0 && held.size() < options.ring_records &&
      options.sink == nullptr) {
    tell(notice::level::failure, "for lack of memory, thread " + std::to_string(info.tid) +
                                     " has only its last " + std::to_string(held.size()) +
                                     " records");
  }
}

}  // namespace bts
