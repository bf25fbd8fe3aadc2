// SPDX-License-Identifier: MIT
#include "ptrace/ring_feed.hpp"

#include <algorithm>
#include <array>

#include "ptrace/schedule_recorder.hpp"

namespace bts::emulation {
namespace {

ptrace_bts_record gap_record(std::uint64_t reason, std::uint64_t address) {
  return {.qualifier = PTRACE_BTS_GAP, .gap = {reason, address}};
}

std::uint64_t to_kernel_gap(gap_reason reason) {
  switch (reason) {
    case gap_reason::restartable_sequence:
      return PTRACE_BTS_GAP_RSEQ;
    case gap_reason::overwritten:
    case gap_reason::schedule_lost:
      return PTRACE_BTS_GAP_OVERFLOW;
    default:
      return PTRACE_BTS_GAP_UNOBSERVED;
  }
}

ptrace_bts_record to_kernel(const record& made, pid_t tid) {
  if (made.is_branch()) [[likely]] {
    return {.qualifier = PTRACE_BTS_BRANCH, .branch = {made.from(), made.to()}};
  }
  if (const auto change = made.as_schedule()) {
    const __u64 qualifier = change->arrives ? PTRACE_BTS_TASK_ARRIVES : PTRACE_BTS_TASK_DEPARTS;
    return {.qualifier = qualifier, .sched = {change->time_ns, tid}};
  }
  return gap_record(to_kernel_gap(made.as_gap()->reason), 0);
}

// With PTRACE_BTS_O_SIGNAL, the room is checked after this many branches at the most.
std::uint64_t run_between_checks(std::uint64_t capacity) {
  return std::max<std::uint64_t>(capacity / 4, 1);
}

}  // namespace

ring_feed::ring_feed(pid_t tid) : tid_(tid) {}

bool ring_feed::wants_records() const {
  return flags_ & (PTRACE_BTS_O_TRACE | PTRACE_BTS_O_SCHED);
}

void ring_feed::configure(std::uint32_t flags, int signal,
                          std::unique_ptr<request_ring> replacement) {
  if (!ring_) {
    if (const auto usage = read_cpu_usage(tid_)) usage_at_start_ = *usage;
  }
  if (replacement) {
    end(PTRACE_BTS_RESIZED);
    ring_ = std::move(replacement);
  }
  flags_ = flags;
  signal_ = signal;
  stop_after_ = 0;
}

void ring_feed::end(std::uint64_t status) {
  update_counters();
  if (ring_) ring_->freeze(status);
  ring_.reset();
  flags_ = 0;
}

std::uint64_t ring_feed::longest_run() const {
  const std::uint64_t watermark = ring_->watermark();
  if (!(flags_ & PTRACE_BTS_O_SIGNAL)) return watermark;
  const std::uint64_t checked = run_between_checks(ring_->state().capacity);
  return watermark == 0 ? checked : std::min(watermark, checked);
}

void ring_feed::start_recorder(traced_thread& thread) {
  options_.ring_records = ring_->state().capacity;
  options_.schedule_records = flags_ & PTRACE_BTS_O_SCHED;
  options_.watermark = longest_run();
  recorder_ = flags_ & PTRACE_BTS_O_TRACE ? start_translating_later(thread)
                                          : start_schedule_recorder(thread);
  copied_ = 0;
}

void ring_feed::stop_recorder() {
  if (!recorder_) return;
  recorder_->finish(false);
  catch_up();
  recorder_.reset();
}

void ring_feed::note_paused(bool is_paused) {
  if (std::exchange(is_paused_, is_paused) == is_paused || !recorder_) return;
  recorder_->paused(is_paused);
  keep_up();
  if (is_paused) {
    update_counters();
  } else if (stop_after_ != 0) {
    note_stop_taken();  // The stop's own schedule records don't bring on the next.
  }
}

void ring_feed::catch_up() {
  if (!recorder_) return;
  const sequence_range held = recorder_->held();
  if (held.total == copied_) return;
  if (held.oldest > copied_) ring_->skip(held.oldest - std::exchange(copied_, held.oldest));
  constexpr std::size_t batch_size = 256;
  std::array<record, batch_size> made;
  std::array<ptrace_bts_record, batch_size> converted;
  while (copied_ < held.total) {
    const std::size_t count = std::min<std::uint64_t>(batch_size, held.total - copied_);
    recorder_->read(copied_, std::span(made).first(count));
    for (std::size_t i = 0; i < count; ++i) converted[i] = to_kernel(made[i], tid_);
    ring_->append(std::span(converted).first(count));
    copied_ += count;
  }
  ring_->notify();
}

// Schedule records are copied at once too, so that all that is skipped is branches.
void ring_feed::keep_up() {
  if (ring_ && (ring_->was_opened() || (flags_ & (PTRACE_BTS_O_SIGNAL | PTRACE_BTS_O_SCHED)))) {
    catch_up();
  }
}

void ring_feed::update_counters() {
  if (!ring_ || !ring_->was_opened()) return;
  if (const auto usage = read_cpu_usage(tid_)) {
    ring_->set_usage({usage->time_ns - usage_at_start_.time_ns,
                      usage->context_switches - usage_at_start_.context_switches});
  }
}

void ring_feed::add_gap(std::uint64_t reason, std::uint64_t address) {
  if (!wants_records()) return;
  catch_up();
  if (ring_->held() > 0 && ring_->at(ring_->state().written - 1).qualifier == PTRACE_BTS_GAP)
    return;
  const ptrace_bts_record made = gap_record(reason, address);
  ring_->append({&made, 1});
  ring_->notify();
}

// A thread can't be stopped inside a system call, however often it sleeps there. So schedule
// records get the same reserve as in the module.
bool ring_feed::is_short_of_room() const {
  if (!(flags_ & PTRACE_BTS_O_SIGNAL)) return false;
  constexpr std::uint64_t least_schedule_reserve = 32;
  const std::uint64_t capacity = ring_->state().capacity;
  std::uint64_t reserve = flags_ & PTRACE_BTS_O_TRACE ? run_between_checks(capacity) - 1 : 0;
  if (flags_ & PTRACE_BTS_O_SCHED) reserve += std::max(least_schedule_reserve, capacity / 8);
  return ring_->room() <= std::min(reserve, capacity / 2);
}

bool ring_feed::is_stop_due() const {
  return is_short_of_room() && ring_->state().written > stop_after_;
}

void ring_feed::clear() {
  ring_->clear();
  stop_after_ = 0;
}

}  // namespace bts::emulation
