// SPDX-License-Identifier: MIT
#include "session/thread_state.hpp"

namespace bts {

void thread_state::add_event(decltype(event::what) what) {
  const sequence_range held = recording->held();
  event happened{held.total, std::move(what)};
  if (options.sink != nullptr) options.sink->on_event(info.id, happened);
  events.add(std::move(happened), held.oldest);
}

void thread_state::announce() const {
  if (options.sink != nullptr) options.sink->on_thread(info);
}

result<std::optional<verdict>> thread_state::examine(int wait_status) {
  const auto early = std::exchange(examined_early_, std::nullopt);
  if (early && early->first == wait_status) return early->second;

  listening = false;
  BTS_TRY(task.note_stop(wait_status));
  const stop_kind kind = task.last_stop();
  if ((kind == stop_kind::interrupt || kind == stop_kind::group_stop) &&
      task.has_undelivered_fault()) {
    owes_group_stop |= kind == stop_kind::group_stop;
    BTS_TRY(task.resume(PTRACE_SYSCALL));
    return std::nullopt;
  }
  if (task.stopped_for_blocked_signal()) {
    BTS_TRY(task.resume(PTRACE_SYSCALL, task.signal_info().si_signo));
    return std::nullopt;
  }
  return BTS_TRY(unrecorded_ ? unrecorded_->stopped() : recording->stopped());
}

// Statuses are only peeked at, so they reach the caller's wait loop like any other.
void thread_state::halt_others() {
  std::vector<thread_state*> interrupted;
  for (traced_thread* member : space->threads) {
    thread_state& other = state_of(member);
    if (&other != this && other.may_be_in_user_code() && other.task.interrupt()) {
      interrupted.push_back(&other);
    }
  }
  for (thread_state* other : interrupted) other->wait_until_halted();
}

void thread_state::wait_until_halted() {
  while (const auto status = task.peek()) {
    const stop_kind kind = classify(*status);
    if (kind == stop_kind::gone || kind == stop_kind::exec) return;
    const auto seen = examine(*status);
    if (!seen) return;
    if (*seen) {
      examined_early_ = {*status, **seen};
      (void)task.flush();
      return;
    }
  }
}

result<void> thread_state::run(run_mode how) {
  if (process->keeps_others_native == this) process->keeps_others_native = nullptr;
  if (!unrecorded_) {
    auto started = recording->run(how);
    if (started || was_killed(started.error())) return started;
    give_up(started.error());
  }
  return unrecorded_->run(how);
}

void thread_state::give_up(const error& cause) {
  recording->finish(true);
  unrecorded_.emplace(*this);
  tell(notice::level::failure, "thread " + std::to_string(task.tid()) + " (" +
                                   thread_name(task.tid()) +
                                   ") runs on unrecorded: " + cause.text());
}

void thread_state::finish_recording() {
  if (process->keeps_others_native == this) process->keeps_others_native = nullptr;
  if (!unrecorded_) recording->finish(false);
}

}  // namespace bts
