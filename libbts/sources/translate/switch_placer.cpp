// SPDX-License-Identifier: MIT
#include "sources/translate/switch_placer.hpp"

#include <x86intrin.h>

#include <algorithm>
#include <utility>

#include "sources/time/thread_clock.hpp"
#include "sources/translate/routine.hpp"
#include "support/monotonic.hpp"
#include "x86/cycle_clock.hpp"

namespace bts::translate {
namespace {

// A placeholder has one of four edge numbers that no table reaches, and its pair's number.
constexpr std::uint32_t placeholder_edge = 0x7fff'fffc;
constexpr std::uint32_t arrival_bit = 1;
constexpr std::uint32_t exact_bit = 2;

// Between two stops. Both perf's ring and the time_journal hold more.
constexpr std::uint64_t most_pairs = 768;
static_assert(most_pairs < time_journal::size);

// In counts of the time stamp counter. Leaving a processor and getting it back takes longer than
// the first, and getrusage takes less than the second unless the thread is preempted in it.
constexpr std::uint32_t least_absence = 2048;
constexpr std::uint32_t longest_question = 8192;

// Where a field is, from gs.
#define BTS_FRAME(name) (offsetof(control_block, call) + offsetof(gate_frame, name))
#define BTS_NOTES(name) (offsetof(control_block, switches) + offsetof(switch_notes, name))

// Leaves the counter in rax, and in rdx how far it is past `checked_at`.
void emit_time_since_check(routine& code) {
  using namespace Xbyak::util;
  code.rdtsc();
  code.shl(rdx, 32);
  code.or_(rax, rdx);
  code.mov(rdx, rax);
  code.sub(rdx, code.field(BTS_NOTES(checked_at)));
}

// Brings `wanted` up to the number of context switches since the thread entered the cache.
void emit_count(routine& code, const Xbyak::Label& unchanged) {
  using namespace Xbyak::util;
  Xbyak::Label was_slow;
  emit_time_since_check(code);
  code.mov(code.field(BTS_NOTES(checked_at)), rax);
  code.cmp(rdx, least_absence);
  code.jb(unchanged, code.T_NEAR);
  code.mov(edi, RUSAGE_THREAD);
  code.mov(rsi, code.field(offsetof(control_block, own_address)));
  code.add(rsi, BTS_NOTES(usage));
  code.mov(eax, SYS_getrusage);
  code.syscall();
  code.mov(rax, qword[rsi + offsetof(rusage, ru_nvcsw)]);
  code.add(rax, qword[rsi + offsetof(rusage, ru_nivcsw)]);
  code.sub(rax, code.field(BTS_NOTES(switches_before)));
  code.mov(code.field(BTS_NOTES(wanted)), rax);
  emit_time_since_check(code);
  code.cmp(rdx, longest_question);
  code.jae(was_slow);
  code.mov(code.field(BTS_NOTES(checked_at)), rax);
  code.L(was_slow);
}

// Storing the position makes a pair count. Wherever the thread stops, pairs_placed() can tell.
void emit_pairs(routine& code, call_side side, const Xbyak::Label& done, const Xbyak::Label& trap) {
  using namespace Xbyak::util;
  Xbyak::Label next;
  code.L(next);
  code.mov(rcx, code.field(BTS_NOTES(placed)));
  code.cmp(rcx, code.field(BTS_NOTES(wanted)));
  code.jge(done, code.T_NEAR);
  code.cmp(rcx, most_pairs);
  code.jae(trap, code.T_NEAR);
  code.mov(r11, code.field(offsetof(control_block, position)));
  code.add(r11, 2 * sizeof(raw_record));
  code.cmp(r11, code.field(BTS_NOTES(end_of_lap)));
  code.ja(trap, code.T_NEAR);
  const std::uint32_t edge = placeholder_edge | (side == call_side::after ? exact_bit : 0);
  for (const auto& [back, kind] : {std::pair(2, edge), std::pair(1, edge | arrival_bit)}) {
    code.mov(dword[r11 - back * sizeof(raw_record)], kind);
    code.mov(dword[r11 - back * sizeof(raw_record) + offsetof(raw_record, target)], ecx);
  }
  code.inc(rcx);
  code.mov(code.field(BTS_NOTES(next_position)), r11);
  code.mov(code.field(BTS_NOTES(next_placed)), rcx);
  code.mov(code.field(offsetof(control_block, position)), r11);
  code.mov(code.field(BTS_NOTES(placed)), rcx);
  code.jmp(next, code.T_NEAR);
}

}  // namespace

void emit_switch_check(routine& code, call_side side, const Xbyak::Label& trap) {
  using namespace Xbyak::util;
  Xbyak::Label each_call, place, restore, done;
  code.cmp(code.field32(BTS_NOTES(how)), static_cast<int>(switch_notes::method::by_count));
  code.jb(done, code.T_NEAR);
  code.ja(side == call_side::after ? each_call : done, code.T_NEAR);
  emit_count(code, restore);
  if (side == call_side::after) {
    code.jmp(place);
    code.L(each_call);
    code.inc(code.field(BTS_NOTES(wanted)));
    code.L(place);
  }
  emit_pairs(code, side, restore, trap);
  code.L(restore);
  code.mov(rdi, code.field(BTS_FRAME(rdi)));
  code.mov(rsi, code.field(BTS_FRAME(rsi)));
  code.mov(rdx, code.field(BTS_FRAME(rdx)));
  code.L(done);
}

#undef BTS_FRAME
#undef BTS_NOTES

bool switch_placer::can_do_without_stops() const {
  return !watch_.uses_perf() || thread_.policy.allows_any(SYS_getrusage);
}

// The thread is off its processor, so its stop is in the count already.
void switch_placer::start(thread_slot& slot, std::uint64_t end_of_lap) {
  if (!can_do_without_stops()) return;
  switch_notes notes{.how = switch_notes::method::each_call, .end_of_lap = end_of_lap};
  if (watch_.uses_perf()) {
    notes.how = switch_notes::method::by_count;
    notes.switches_before = proc_status(thread_.task.tid()).context_switches();
    notes.checked_at = __rdtsc();
  }
  slot.control.switches = notes;
  slot_ = &slot;
  watch_.forget_the_past();
  started_ns_ = monotonic_ns();
}

std::uint64_t switch_placer::pairs_placed() const {
  const control_block& control = slot_->control;
  const switch_notes& notes = control.switches;
  return std::min(control.position == notes.next_position ? notes.next_placed : notes.placed,
                  most_pairs);
}

void switch_placer::finish(bool is_in_call) {
  if (slot_ == nullptr) return;
  const std::uint64_t placed = pairs_placed();
  if (placed > 0) {
    log_.catch_up();
    log_.count_as_others(2 * placed);
  }
  for (std::uint64_t number = placed; watch_.uses_perf() || is_in_call; ++number) {
    const auto missed = find_absence(number);
    if (!missed) break;
    log_.append(schedule{missed->departed_ns, false, is_in_call});
    log_.append(schedule{missed->arrived_ns, true, is_in_call});
  }
  absences_.clear();
  scale_.reset();
  slot_ = nullptr;
}

std::size_t switch_placer::fill_in(std::span<const raw_record> raw, record* out) {
  std::size_t filled = 0;
  for (std::size_t i = 0; slot_ != nullptr && i < raw.size(); ++i) {
    const auto [edge, number] = raw[i];
    if ((edge & ~(arrival_bit | exact_bit)) != placeholder_edge || number >= most_pairs) continue;
    const bool arrives = edge & arrival_bit;
    if (const auto away = find_absence(number)) {
      out[i] = schedule{arrives ? away->arrived_ns : away->departed_ns, arrives,
                        (edge & exact_bit) != 0};
    } else {
      out[i] = gap{gap_reason::schedule_lost};
    }
    ++filled;
  }
  return filled;
}

std::optional<absence> switch_placer::find_absence(std::uint64_t number) {
  while (absences_.size() <= number) {
    const auto next = watch_.uses_perf() ? watch_.next_absence() : time_of_call(absences_.size());
    if (!next) return std::nullopt;
    absences_.push_back(*next);
  }
  return absences_[number];
}

// A call that a stop has cut short ends now.
std::optional<absence> switch_placer::time_of_call(std::uint64_t number) {
  const time_journal& journal = slot_->times;
  const std::uint64_t steps = __atomic_load_n(&journal.steps, __ATOMIC_ACQUIRE);
  if (number > most_pairs || steps <= 2 * number) return std::nullopt;
  if (!scale_ || steps != steps_at_scale_) scale_ = thread_.clock().scale();
  steps_at_scale_ = steps;
  const cycle_scale& scale = *scale_;
  const raw_timed_call& made = journal.calls[number];
  const std::uint64_t departed = std::max(
      scale.earliest_ns(made.start), absences_.empty() ? started_ns_ : absences_.back().arrived_ns);
  const std::uint64_t arrived = steps > 2 * number + 1 ? scale.earliest_ns(made.end) : scale.ns;
  return absence{departed, std::max(arrived, departed)};
}

}  // namespace bts::translate
