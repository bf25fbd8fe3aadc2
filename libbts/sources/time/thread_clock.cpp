// SPDX-License-Identifier: MIT
#include "sources/time/thread_clock.hpp"

#include <cerrno>
#include <utility>

#include "sources/time/time_keeper.hpp"
#include "support/monotonic.hpp"

namespace bts {
namespace {

constexpr std::uint64_t step_mark_period_ns = 500'000;
constexpr std::uint64_t longest_quiet_stop_ns = 200'000;

timed_syscall untimed_call(const system_call& call, const registers& regs) {
  return {.number = static_cast<int>(own_call_number(regs)),
          .is_32_bit = call.is_32_bit,
          .arguments = call.arguments};
}

}  // namespace

thread_clock::thread_clock(const traced_thread& thread, timekeeping& shared)
    : thread_(thread),
      shared_(shared),
      sink_(direct_sink::of(thread.options.sink).on_times),
      keeper_(std::make_unique<time_keeper>(thread.options.ring_records, streams())) {
  keeper_->mark({0, monotonic_ns(), activity::stopped});
  // Attaching has interrupted a call, which as far as we know starts now.
  if (const registers& regs = thread.task.regs(); will_restart(regs)) {
    keeper_->open(untimed_call(call_entered(regs, thread.task.is_32_bit()), regs));
    keeper_->cut_short(syscall_result(regs, thread.task.is_32_bit()));
  }
}

thread_clock::~thread_clock() {
  if (probe_ == nullptr || !shared_.samples.is_in_its_process()) return;
  const auto locked = shared_.samples.lock();
  shared_.samples.remove(*probe_);
}

void thread_clock::watch(progress_probe& probe) {
  if (!shared_.watches) return;
  auto locked = shared_.samples.lock();
  drop_probe();
  keeper_->close_if_cut_short();
  mark_quiet_stop();
  const result<void> added = shared_.samples.add(probe, *keeper_);
  probe_ = &probe;
  resumed_ns_ = monotonic_ns();
  keeper_->mark({keeper_->last().sequence, resumed_ns_});
  locked.unlock();
  if (added) return;
  thread_.tell(notice::level::warning,
               "times are marked only at stops and system calls: " + added.error().message);
}

void thread_clock::take_all_from_probe() {
  if (probe_ != nullptr)
    probe_->look(*keeper_, shared_.samples.cycles(), progress_probe::urgency::everything);
}

// The probe goes first, since its memory may be about to, whatever the look throws.
void thread_clock::drop_probe() {
  if (probe_ == nullptr) return;
  shared_.samples.remove(*probe_);
  std::exchange(probe_, nullptr)
      ->look(*keeper_, shared_.samples.cycles(), progress_probe::urgency::everything);
}

void thread_clock::unwatch() {
  const auto locked = shared_.samples.lock();
  drop_probe();
}

void thread_clock::unwatch_before_call() {
  const auto locked = shared_.samples.lock();
  drop_probe();
  keeper_->cancel();
}

cycle_scale thread_clock::scale() {
  const auto locked = shared_.samples.lock();
  return shared_.samples.cycles().scale();
}

void thread_clock::stopped(sequence_number position, stop_owner owner, bool enters_call) {
  {
    const auto locked = shared_.samples.lock();
    drop_probe();
    mark_quiet_stop();
    if (owner == stop_owner::stepped || owner == stop_owner::repeated) {
      note_step(position, monotonic_ns());
    } else {
      note_stop(position, monotonic_ns());
      follow_call(enters_call);
    }
    stopped_at_ = position;
    has_exited_ = thread_.task.last_stop() == stop_kind::exiting;
  }
  if (streams()) stream(false);
}

void thread_clock::note_step(sequence_number position, std::uint64_t now_ns) {
  quiet_stop_ = {position, now_ns, activity::stopped};
  const bool is_due = now_ns >= keeper_->last().time_ns + step_mark_period_ns;
  const std::uint64_t length_ns = now_ns - resumed_ns_;
  if (position > stopped_at_ && (is_due || times_calls()) && length_ns <= UINT32_MAX) {
    keeper_->mark(
        {position, resumed_ns_, activity::running, true, static_cast<std::uint32_t>(length_ns)});
  } else if (is_due) {
    keeper_->mark({position, now_ns});
  }
}

// Only schedule records are made during a call. They have times of their own, and are put after it:
// a wait takes no record.
void thread_clock::note_stop(sequence_number position, std::uint64_t now_ns) {
  const time_mark last = keeper_->last();
  if (keeper_->is_in_kernel() && position > last.sequence) keeper_->mark({last.sequence, now_ns});
  keeper_->mark({position, now_ns, activity::stopped});
}

void thread_clock::follow_call(bool enters_call) {
  const tracee& task = thread_.task;
  const registers& regs = task.regs();
  if (enters_call) {
    // One that is still open has been cut short, and the thread has not run since.
    if (keeper_->open_call() != nullptr) return keeper_->reopen();
    return keeper_->open(untimed_call(read_call_entry(task, thread_.space->memory), regs));
  }
  const stop_kind kind = task.last_stop();
  if (!keeper_->is_in_kernel() || kind == stop_kind::new_task || kind == stop_kind::vfork_done ||
      kind == stop_kind::exec) {
    return;
  }
  const long value = syscall_result(regs, keeper_->open_call()->is_32_bit);
  const bool dies_in_it = kind == stop_kind::exiting && (value == -ENOSYS || value == -EINTR);
  if (dies_in_it || will_restart(regs) || failed_by_being_woken(regs))
    keeper_->cut_short(value);
  else
    keeper_->close(value);
}

void thread_clock::mark_quiet_stop() {
  if (quiet_stop_) keeper_->mark(*std::exchange(quiet_stop_, std::nullopt));
}

void thread_clock::resumed(std::uint64_t time_ns) {
  if (probe_ != nullptr) return;
  const auto locked = shared_.samples.lock();
  resumed_ns_ = time_ns;
  keeper_->close_if_cut_short();
  if (quiet_stop_ && time_ns - quiet_stop_->time_ns < longest_quiet_stop_ns)
    return quiet_stop_.reset();
  mark_quiet_stop();
  keeper_->mark({keeper_->last().sequence, time_ns});
}

void thread_clock::resuming_in_kernel() {
  const auto locked = shared_.samples.lock();
  mark_quiet_stop();
  if (keeper_->is_in_kernel())
    keeper_->mark({keeper_->last().sequence, monotonic_ns(), activity::system_call});
}

void thread_clock::keep_also(std::vector<sequence_range> ranges) {
  const auto locked = shared_.samples.lock();
  keeper_->keep_also(std::move(ranges));
}

void thread_clock::checkpoint() {
  if (!streams()) return;
  {
    const auto locked = shared_.samples.lock();
    take_all_from_probe();
    mark_quiet_stop();
    keeper_->catch_up(monotonic_ns());
  }
  stream(true);
}

// The exit stop is the end, since the first thread of a process is reported gone only after all the
// others. But the module makes schedule records after that.
void thread_clock::finish(sequence_number position) {
  {
    const auto locked = shared_.samples.lock();
    drop_probe();
    mark_quiet_stop();
    if (!has_exited_ || position > keeper_->last().sequence) note_stop(position, monotonic_ns());
    keeper_->finish();
  }
  if (streams()) stream(true);
}

// Writing takes long, so the lock is not held meanwhile.
void thread_clock::stream(bool everything) {
  auto locked = shared_.samples.lock();
  if (!everything && !keeper_->has_much_unstreamed()) return;
  const time_block_list blocks = keeper_->take_unstreamed();
  locked.unlock();
  for (const auto& block : blocks) sink_(thread_.info.id, *block);
}

thread_times thread_clock::times() {
  const auto locked = shared_.samples.lock();
  take_all_from_probe();
  mark_quiet_stop();
  return keeper_->times(monotonic_ns());
}

}  // namespace bts
