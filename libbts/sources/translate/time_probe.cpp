// SPDX-License-Identifier: MIT
#include "sources/translate/time_probe.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "sources/time/time_keeper.hpp"
#include "sources/translate/thread_buffer.hpp"
#include "support/monotonic.hpp"
#include "x86/cycle_clock.hpp"

namespace bts::translate {
namespace {

constexpr std::uint64_t journal_steps = 2 * time_journal::size;
// At this pace the journal fills in two milliseconds.
constexpr std::uint64_t flood_step_ns = 2'000'000 / journal_steps;
constexpr std::uint64_t least_flood_steps = 128;
// Most stamps of a busy thread leave the ring before anybody wants them. But their counts can be
// converted exactly only while they are recent.
constexpr unsigned looks_between_stamps = 8;

std::uint64_t load_logged(const std::uint64_t& word) {
  return __atomic_load_n(&word, __ATOMIC_ACQUIRE);
}

}  // namespace

void time_probe::start(thread_buffer& buffer, const void* space) {
  control_ = &buffer.control();
  journal_ = &buffer.times();
  bell_ = {
      space,
      buffer.control_address() + offsetof(thread_slot, times) + offsetof(time_journal, own_bell),
      &journal_->own_bell};
  first_position_ = control_->position;
  last_position_ = std::max(buffer.end_of_lap(), first_position_);
  first_sequence_ = buffer.sequence_at(first_position_);
  // Starting afresh keeps a thread that stops often to the journal's first page.
  steps_taken_ = journal_->steps = journal_->bell = 0;
  journal_->step_limit = journal_steps;
  if (call_stamps* stamps = buffer.stamps())
    stamps_.start(*stamps, first_position_, first_sequence_);
  stamped_until_ = first_sequence_;
  looked_ns_ = monotonic_ns();
}

void time_probe::ring_on_waking(std::uint64_t address) {
  __atomic_store_n(&journal_->bell, address, __ATOMIC_RELAXED);
}

sequence_number time_probe::sequence_at(std::uint64_t position) const {
  return first_sequence_ +
         (std::clamp(position, first_position_, last_position_) - first_position_) /
             sizeof(raw_record);
}

// The position says when the thread was where only if no call began or ended around its reading.
progress_probe::sighting time_probe::look(time_keeper& out, cycle_clock& cycles, urgency wanted) {
  if (steps_taken_ % 2 != 0 && load_logged(journal_->steps) == steps_taken_) {
    take_stamps(cycles, out);
    // The way out of that one rings no bell.
    const timed_syscall* call = out.open_call();
    return call != nullptr && call->number == SYS_rt_sigreturn ? sighting::awake : sighting::asleep;
  }
  const std::uint64_t before_ns = monotonic_ns();
  const std::uint64_t steps = load_logged(journal_->steps);
  const sequence_number sequence = sequence_at(load_logged(control_->position));
  const bool is_between_calls = steps % 2 == 0 && load_logged(journal_->steps) == steps;
  const std::uint64_t slack_ns = monotonic_ns() - before_ns;

  const std::uint64_t new_steps = steps - steps_taken_;
  if (new_steps > 0 && new_steps <= journal_steps) take_steps(steps, cycles.scale(), out);
  if (is_between_calls && slack_ns <= UINT32_MAX) {
    out.sample(
        {sequence, before_ns, activity::running, false, static_cast<std::uint32_t>(slack_ns)});
  }
  if (wanted == urgency::everything || ++looks_since_stamps_ >= looks_between_stamps)
    take_stamps(cycles, out);
  const std::uint64_t since_ns = before_ns - std::exchange(looked_ns_, before_ns);
  return new_steps >= least_flood_steps && since_ns / new_steps < flood_step_ns ? sighting::flooding
                                                                                : sighting::awake;
}

void time_probe::take_steps(std::uint64_t steps, const cycle_scale& scale, time_keeper& out) {
  for (; steps_taken_ < steps; ++steps_taken_) {
    const raw_timed_call& made = journal_->calls[steps_taken_ / 2 % time_journal::size];
    if (steps_taken_ % 2 != 0) {
      out.mark({out.last().sequence, scale.earliest_ns(made.end), activity::running, false,
                scale.slack_ns});
      out.close(made.result);
      continue;
    }
    timed_syscall call{.sequence = sequence_at(made.position),
                       .number = static_cast<int>(made.number)};
    std::ranges::copy(made.arguments, call.arguments.begin());
    out.open(call);
    out.mark({call.sequence, scale.earliest_ns(made.start), activity::system_call, false,
              scale.slack_ns});
  }
  __atomic_store_n(&journal_->step_limit, steps - steps % 2 + journal_steps, __ATOMIC_RELEASE);
}

// Only up to the last mark, so that no later mark lies before one of them.
void time_probe::take_stamps(cycle_clock& cycles, time_keeper& out) {
  looks_since_stamps_ = 0;
  if (!stamps_.has_news()) return;
  const sequence_number end = out.last().sequence;
  const sequence_number oldest = std::max(stamped_until_, end - std::min(end, out.reach()));
  const cycle_scale scale = cycles.scale();
  out.add_branches(stamps_.take({oldest, end}, scale), scale.slack_ns);
  stamped_until_ = std::max(stamped_until_, end);
}

}  // namespace bts::translate
