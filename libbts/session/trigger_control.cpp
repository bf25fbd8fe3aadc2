// SPDX-License-Identifier: MIT
#include "session/trigger_control.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <ranges>
#include <thread>
#include <utility>

#include "session/thread_state.hpp"
#include "support/errors.hpp"
#include "support/monotonic.hpp"
#include "x86/instruction.hpp"
#include "x86/stack_frames.hpp"

namespace bts {
namespace {

// Lazy binding may lie between a call and its function.
constexpr std::uint64_t most_records_to_call = 1 << 16;
constexpr std::size_t longest_reason = 256;
constexpr std::size_t pauses_kept = 1024;
constexpr std::size_t answers_kept = 1 << 14;

std::size_t word_size_of(const thread_state& thread) {
  return thread.task.is_32_bit() ? 4 : 8;
}

std::uint64_t read_word(const thread_state& thread, std::uint64_t address) {
  std::uint64_t word = 0;
  (void)thread.space->memory.read(address,
                                  {reinterpret_cast<std::uint8_t*>(&word), word_size_of(thread)});
  return word;
}

// Of the call whose return address lies at `slot`.
std::uint64_t call_key(const thread_state& thread, const tripwire& wire, std::uint64_t slot) {
  if (!wire.is_go) return slot;
  const std::uint64_t goroutine = go_goroutine(thread.task.regs());
  const std::uint64_t top = read_word(thread, goroutine + call_table::stack_top_in_goroutine);
  return goroutine ^ std::rotl(top - slot, call_table::depth_rotation);
}

// The module's records do not say their kind.
std::optional<instruction> instruction_at(const thread_state& thread, std::uint64_t address) {
  std::array<std::uint8_t, max_instruction_length> code;
  instruction decoded;
  if (!decode(thread.space->breakpoints.read(address, code), address, thread.task.is_32_bit(),
              decoded))
    return std::nullopt;
  return decoded;
}

bool is_call_instruction(const instruction& decoded) {
  return decoded.kind == branch_kind::call || decoded.kind == branch_kind::indirect_call;
}

// The branch that has just brought the thread to where it is, if one has.
std::optional<instruction> branch_just_taken(const thread_state& thread) {
  for (const record& entry : history(thread.recording)) {
    if (entry.as_schedule()) continue;
    if (!entry.is_branch() || entry.to() != thread.task.pc()) break;
    return instruction_at(thread, entry.from());
  }
  return std::nullopt;
}

// Code can't be decoded backwards, so the records have to say where the call begins.
std::optional<std::uint64_t> find_call(const thread_state& thread, std::uint64_t return_address) {
  for (const record& entry : history(thread.recording).last(most_records_to_call)) {
    if (!entry.is_branch() || return_address - entry.from() > max_instruction_length) continue;
    const auto decoded = instruction_at(thread, entry.from());
    if (decoded && is_call_instruction(*decoded) && decoded->next() == return_address)
      return entry.from();
  }
  return std::nullopt;
}

// After a longjmp or an exception, the caller may well come to the same address in another way.
bool has_just_returned(const thread_state& thread, std::uint64_t slot) {
  if (read_word(thread, slot) != thread.task.pc()) return false;
  const std::span<const event> events = thread.events.all();
  if (!events.empty() && events.back().sequence == thread.position() &&
      std::holds_alternative<signal_returned>(events.back().what))
    return true;  // A handler has run in between.
  const auto taken = branch_just_taken(thread);
  return taken && taken->kind == branch_kind::ret;
}

// Whether the thread is at the function's entry in the course of a call that has fired already: by
// a loop, by Go's check of its stack, or from the part that was not split off.
bool continues_call(const thread_state& thread, const trigger_point& point) {
  const auto taken = branch_just_taken(thread);
  if (!taken) return false;
  const auto holds_branch = [&](const trigger_point& function) {
    return taken->address - function.address < function.function_size;
  };
  if (holds_branch(point)) return !is_call_instruction(*taken);
  return point.is_split_off &&
         std::ranges::any_of(thread.space->tripwires.all(), [&](const auto& entry) {
           const trigger_point* other = entry.second.point.get();
           return other != nullptr && other->location == point.location && holds_branch(*other);
         });
}

std::string read_reason(const thread_state& thread) {
  std::array<std::uint8_t, longest_reason> buffer;
  const auto text = thread.space->memory.read(accumulator(thread.task.regs()), buffer);
  return {text.begin(), std::ranges::find(text, 0)};
}

}  // namespace

void trigger_control::follow(trigger_plan plan) {
  plan_ = std::move(plan);
  if (!plan_.limit_ns) return;
  cycles_.emplace();
  // The counter's rate is then known to within a hundredth, and the limit is set a little lower.
  std::this_thread::sleep_for(std::chrono::microseconds(200));
  const double cycles = static_cast<double>(*plan_.limit_ns) / cycles_->scale().ns_per_cycle;
  limit_cycles_ = static_cast<std::uint64_t>(std::min(0.97 * cycles, 0x1p62));
}

void trigger_control::code_mapped(address_space& space, const code_mapping& mapping) const {
  if (firings_ >= plan_.most_firings || space.threads.empty()) return;
  const traced_thread& member = *space.threads.back();
  for (trigger_point& point : plan_.find_points(member.task.tid(), mapping)) {
    const bool is_timed = point.kind == trigger_kind::slow_call;
    if (is_timed) space.tripwires.limit_cycles = limit_cycles_;
    if (space.breakpoints.empty() && space.runs_in_place) stop_briefly(space);
    const auto shared = std::make_shared<const trigger_point>(std::move(point));
    const auto added = space.tripwires.add(
        shared->address, {.roles = is_timed ? tripwire::starts_call : tripwire::fires,
                          .is_go = shared->is_go,
                          .point = shared});
    if (!added) {
      member.tell(notice::level::warning,
                  "no trigger is set at " + hex(shared->address) + ": " + added.error().text());
    }
  }
}

std::shared_ptr<const fired_trigger> trigger_control::pass(thread_state& thread, bool is_new) {
  tripwire_table& tripwires = thread.space->tripwires;
  const tripwire* found = tripwires.find(thread.task.pc());
  if (found == nullptr || thread.is_left_out() || !thread.is_recorded()) return nullptr;
  if (firings_ >= plan_.most_firings) {
    tripwires.remove(all_addresses);
    return nullptr;
  }
  const tripwire wire = *found;
  std::optional<fired_trigger> fired;
  if (wire.roles & (tripwire::ends_call | tripwire::precedes_call)) fired = end_call(thread, wire);
  if (wire.roles & tripwire::starts_call) start_call(thread, wire);
  if (!fired && is_new && (wire.roles & tripwire::fires)) {
    const trigger_point& point = *wire.point;
    if (point.kind == trigger_kind::call && continues_call(thread, point)) return nullptr;
    fired = {.kind = point.kind,
             .text = point.kind == trigger_kind::request ? read_reason(thread) : point.location,
             .address = point.address,
             .time_ns = monotonic_ns()};
  }
  if (!fired) return nullptr;
  fired->number = ++firings_;
  fired->thread = thread.info.id;
  fired->sequence = thread.position();
  return std::make_shared<const fired_trigger>(*std::move(fired));
}

std::optional<fired_trigger> trigger_control::end_call(thread_state& thread, const tripwire& wire) {
  tripwire_table& tripwires = thread.space->tripwires;
  const std::uint64_t slot = stack_pointer(thread.task.regs()) - word_size_of(thread);
  const std::optional<timed_call> call = tripwires.timer.take(call_key(thread, wire, slot));
  if (!call || call->return_address != thread.task.pc()) return std::nullopt;
  const cycle_scale scale = cycles_->scale();
  const interval whole{scale.earliest_ns(call->start),
                       scale.earliest_ns(call->end != 0 ? call->end : scale.cycles)};
  const tripwire* entry = tripwires.find(call->function);
  if (whole.end_ns <= whole.start_ns + *plan_.limit_ns || entry == nullptr || !entry->point ||
      !has_just_returned(thread, slot)) {
    return std::nullopt;
  }
  const std::uint64_t duration = whole.end_ns - whole.start_ns;
  const std::uint64_t held = time_held(thread, whole);
  if (duration <= *plan_.limit_ns + held) return std::nullopt;
  return fired_trigger{.kind = trigger_kind::slow_call,
                       .text = entry->point->location,
                       .address = call->function,
                       .time_ns = whole.end_ns,
                       .duration_ns = duration,
                       .held_ns = held,
                       .limit_ns = *plan_.limit_ns};
}

void trigger_control::start_call(thread_state& thread, const tripwire& wire) {
  address_space& space = *thread.space;
  call_timer& timer = space.tripwires.timer;
  const std::uint64_t slot = stack_pointer(thread.task.regs());
  const std::uint64_t return_address = read_word(thread, slot);
  if (!timer.knows_site(return_address)) {
    // A trap that is planted in a JIT's code could be moved, or written over.
    const code_area* caller = space.code.find(return_address);
    if (caller == nullptr || (space.runs_in_place && caller->can_change) ||
        !space.tripwires.add(return_address, {.roles = tripwire::ends_call, .is_go = wire.is_go})) {
      return warn_of_untimed(thread, wire, "it returns to where no trigger can be set");
    }
    const std::optional<std::uint64_t> call = find_call(thread, return_address);
    timer.add_site(return_address,
                   call && space.tripwires.add(
                               *call, {.roles = tripwire::precedes_call, .is_go = wire.is_go}));
  }
  const std::uint64_t key = call_key(thread, wire, slot);
  const auto begin = [&] {
    return timer.begin(key, return_address, thread.task.pc(), cycles_->scale().cycles);
  };
  if (begin()) return;
  if (timer.is_sweep_due()) {
    thread.halt_others(halting::unless_stuck);
    timer.sweep(space.memory, word_size_of(thread));
    if (begin()) return;
  }
  warn_of_untimed(thread, wire, "too many calls are under way at once");
}

// Without this, the first call would be slow for its translation, and one snapshot would make the
// next. The thread's stops and the caller's pauses mostly coincide, so the larger is taken.
std::uint64_t trigger_control::time_held(const thread_state& thread, interval call) const {
  const auto overlap = [&](std::uint64_t start_ns, std::uint64_t end_ns) {
    return std::clamp(end_ns, call.start_ns, call.end_ns) -
           std::clamp(start_ns, call.start_ns, call.end_ns);
  };
  std::uint64_t paused = 0;
  for (const interval& pause : pauses_) paused += overlap(pause.start_ns, pause.end_ns);

  std::uint64_t stopped = 0;
  if (const auto& fetch_times = thread.evidence.kept().times) {
    const thread_times times = fetch_times();
    const sequence_number first = std::max<sequence_number>(times.sequence_at(call.start_ns), 1);
    const std::vector<time_mark> marks = times.marks({first - 1, all_sequences.total});
    for (std::size_t next = 1; next < marks.size(); ++next) {
      if (marks[next - 1].then == activity::stopped)
        stopped += overlap(marks[next - 1].time_ns, marks[next].time_ns);
    }
  }
  std::uint64_t answering = 0;
  for (const auto& [asker, answer] : answers_ | std::views::reverse) {
    if (answer.end_ns < call.start_ns) break;
    if (asker == thread.info.id) answering += overlap(answer.start_ns, answer.end_ns);
  }
  return std::max(paused, stopped) + answering;
}

bool trigger_control::attend(const thread_state& thread) {
  if (!cycles_) return thread.recording->attend();
  const std::uint64_t start_ns = monotonic_ns();
  if (!thread.recording->attend()) return false;
  answers_.push_back({thread.info.id, {start_ns, monotonic_ns()}});
  if (answers_.size() > answers_kept) answers_.pop_front();
  return true;
}

void trigger_control::note_resumed(const fired_trigger& fired) {
  const std::uint64_t start = std::max(fired.time_ns, pauses_.empty() ? 0 : pauses_.back().end_ns);
  pauses_.push_back({start, std::max(start, monotonic_ns())});
  if (pauses_.size() > pauses_kept) pauses_.pop_front();
}

void trigger_control::warn_of_untimed(const thread_state& thread, const tripwire& wire,
                                      const char* cause) {
  if (std::exchange(has_warned_, true)) return;
  thread.tell(notice::level::warning,
              "some calls of " + wire.point->location + " are not timed: " + cause);
}

}  // namespace bts
