// SPDX-License-Identifier: MIT
#include <algorithm>
#include <deque>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include <bts/durations.hpp>
#include <bts/timeline.hpp>

#include "analysis/flat_map.hpp"
#include "analysis/resolver_state.hpp"
#include "analysis/thread_stack.hpp"
#include "analysis/time_meter.hpp"

namespace bts {
namespace {

struct function_key {
  const module_info* module = nullptr;
  const function_info* function = nullptr;
  bool operator==(const function_key&) const = default;
  [[nodiscard]] std::uint64_t hash() const { return mix_words(word_of(module), word_of(function)); }
};

struct function_tally : function_time {
  std::size_t open_frames = 0;
  time_spent entered;  // When the outermost of those was.
};

class function_tallies {
 public:
  function_tally& of(const place& where) {
    const function_key key{where.module, whole_function(&where)};
    const auto [tally, is_new] = index_.find_or_add(key);
    if (is_new) tally = &all_.emplace_back(function_tally{{key.module, key.function}});
    return *tally;
  }
  [[nodiscard]] const std::deque<function_tally>& all() const { return all_; }

 private:
  std::deque<function_tally> all_;
  flat_map<function_key, function_tally*> index_;
};

// A straight line belongs to the function that holds the branch at its end, so this needs no stack.
class own_time_counter {
 public:
  own_time_counter(resolver& code, thread_id thread, function_tallies& tallies)
      : code_(code.internals()),
        thread_(thread),
        meter_(code.source(), thread),
        tallies_(tallies) {}

  void count() {
    const timeline line = timeline(code_.source(), thread_).slice(all_time);
    line.replay(*this);
    const sequence_number end = line.range().total;
    if (last_target_) move_to(code_.locate(thread_, end, *last_target_), end);
    if (current_) tallies_.of(*current_).own += meter_.advance(end);
  }

  void on_records(sequence_number sequence, std::span<const record> records) {
    for (const record& entry : records) {
      if (entry.is_branch()) {
        move_to(code_.locate(thread_, sequence, entry.from()), sequence);
        last_target_ = entry.to();
      }
      ++sequence;
    }
  }

  void on_event(const event& happened) {
    if (const auto* started = std::get_if<thread_started>(&happened.what))
      last_target_ = started->pc;
  }

 private:
  // `where` is on the line that leads to record `sequence`.
  void move_to(const place& where, sequence_number sequence) {
    if (current_ && where.function == current_->function && where.module == current_->module) {
      last_in_current_ = sequence;
      return;
    }
    if (current_) tallies_.of(*current_).own += meter_.advance(last_in_current_);
    current_ = &where;
    last_in_current_ = sequence;
  }

  resolver::implementation& code_;
  thread_id thread_;
  time_meter meter_;
  function_tallies& tallies_;
  const place* current_ = nullptr;
  sequence_number last_in_current_ = 0;
  std::optional<std::uint64_t> last_target_;
};

class callee_time_counter final : public call_observer {
 public:
  callee_time_counter(const trace& source, thread_id thread, function_tallies& tallies)
      : meter_(source, thread), tallies_(tallies) {}

  void on_enter(call_stack stack, sequence_number now, bool /*resumed*/) override {
    if (stack.back().origin != frame_origin::inferred) so_far_ += meter_.advance(now);
    function_tally& tally = tallies_.of(*stack.back().entry);
    if (tally.open_frames++ == 0) tally.entered = so_far_;
  }
  void on_leave(call_stack stack, sequence_number now, frame_end /*why*/) override {
    so_far_ += meter_.advance(now);
    function_tally& tally = tallies_.of(*stack.back().entry);
    if (--tally.open_frames == 0) tally.with_callees += so_far_ - tally.entered;
  }

 private:
  time_meter meter_;
  function_tallies& tallies_;
  time_spent so_far_;
};

void count_in(syscall_total& total, const timed_syscall& call) {
  total.number = call.number;
  total.is_32_bit = call.is_32_bit;
  ++total.calls;
  total.failures += error_of(call) != 0 ? 1 : 0;
  total.time_ns += call.end_ns - call.start_ns;
  total.longest_ns = std::max(total.longest_ns, call.end_ns - call.start_ns);
}

std::vector<syscall_total> add_up_system_calls(const trace& source, thread_id thread,
                                               sequence_range range) {
  const thread_times times = times_of(source, thread);
  std::map<std::pair<int, bool>, syscall_total> by_number;
  for_each_part(range, source.records(thread).range(), [&](sequence_range part) {
    for (const timed_syscall& call : times.system_calls(part))
      count_in(by_number[{call.number, call.is_32_bit}], call);
  });
  std::vector<syscall_total> totals;
  totals.reserve(by_number.size());
  for (const auto& [number, total] : by_number) totals.push_back(total);
  std::ranges::stable_sort(totals, std::greater(), &syscall_total::time_ns);
  return totals;
}

sequence_number after(sequence_number record) {
  return record == all_sequences.total ? record : record + 1;
}

}  // namespace

std::optional<std::uint64_t> first_time(const trace& source) {
  std::optional<std::uint64_t> first;
  for (const thread_info& thread : source.threads())
    if (const thread_times times = times_of(source, thread.id); !times.empty())
      first = std::min(first.value_or(end_of_time), times.begin_ns());
  return first;
}

std::uint64_t longest_unmarked_ns(const trace& source, thread_id thread, sequence_range range) {
  const thread_times times = times_of(source, thread);
  if (times.empty()) return 0;
  const sequence_range held = source.records(thread).slice(range).range();
  std::uint64_t longest = 0;
  const auto measure = [&](sequence_number record) {
    if (record < held.oldest || record >= held.total) return;
    const moment when = times.time_of(record);
    if (when.earliest_ns != 0 && when.latest_ns != end_of_time)
      longest = std::max(longest, when.latest_ns - when.earliest_ns);
  };
  measure(held.oldest);
  for_each_part(held, held, [&](sequence_range part) {
    for (const time_mark& mark : times.marks(part)) measure(mark.sequence);
  });
  return longest;
}

struct time_breakdown::implementation {
  call_tree tree;
  bool is_whole = true;
  std::uint64_t longest_unmarked_ns = 0;
  std::vector<syscall_total> totals;
  std::vector<const syscall_total*> total_pointers;
};

time_breakdown::time_breakdown(resolver& code, thread_id thread, sequence_number from,
                               sequence_number to) {
  const sequence_range range{after(from), after(std::max(from, to))};
  const trace& source = code.source();
  state_ = std::make_unique<implementation>(implementation{
      call_tree(code, thread, range), range.oldest >= source.records(thread).range().oldest,
      bts::longest_unmarked_ns(source, thread, range), add_up_system_calls(source, thread, range)});
  for (const syscall_total& total : state_->totals) state_->total_pointers.push_back(&total);
}

time_breakdown::time_breakdown(time_breakdown&&) noexcept = default;
time_breakdown& time_breakdown::operator=(time_breakdown&&) noexcept = default;
time_breakdown::~time_breakdown() = default;

bool time_breakdown::is_whole() const {
  return state_->is_whole;
}

std::uint64_t time_breakdown::longest_unmarked_ns() const {
  return state_->longest_unmarked_ns;
}

const call_node& time_breakdown::top() const {
  const call_node* node = &state_->tree.root();
  while (node->children.size() == 1 && node->children[0]->origin == frame_origin::inferred &&
         node->children[0]->branches == node->branches && node->children[0]->time == node->time)
    node = node->children[0];
  return *node;
}

std::span<const syscall_total* const> time_breakdown::system_calls() const {
  return state_->total_pointers;
}

void for_each_function_time(resolver& code, std::span<const thread_id> threads, time_scope detail,
                            const std::function<void(const function_time&)>& visit) {
  function_tallies tallies;
  for (const thread_id thread : threads) {
    if (times_of(code.source(), thread).empty()) continue;
    // A resolver for each thread, or the places of all processes would pile up.
    resolver own_code(code.source(), code);
    own_time_counter(own_code, thread, tallies).count();
    if (detail == time_scope::own) continue;
    callee_time_counter counter(code.source(), thread, tallies);
    walk_calls(own_code, thread, counter);
  }
  for (function_time tally : tallies.all()) {
    // Code can be jumped into without a frame of its own.
    if (detail == time_scope::with_callees && tally.with_callees.total_ns() < tally.own.total_ns())
      tally.with_callees = tally.own;
    visit(tally);
  }
}

void for_each_caller_total(resolver& code, std::span<const thread_id> threads,
                           const std::function<void(const caller_total&)>& visit) {
  struct tally {
    const place* caller = nullptr;
    std::size_t inline_depth = 0;
    syscall_total total;
  };
  std::vector<tally> tallies;
  std::map<std::tuple<const module_info*, std::uint64_t, int, bool>, std::size_t> positions;
  for (const thread_id thread : threads) {
    resolver own_code(code.source(), code);
    for_each_system_call(own_code, thread, all_sequences, [&](const located_syscall& found) {
      const place* at = found.caller;
      const auto [entry, is_new] =
          positions.try_emplace({at ? at->module : nullptr, at ? at->file_offset : 0,
                                 found.call.number, found.call.is_32_bit},
                                tallies.size());
      if (is_new) {
        // The place must outlast `own_code`. Its code may have been replaced by the call itself.
        const sequence_number before = std::max<sequence_number>(found.call.sequence, 1) - 1;
        at = at ? &code.locate(thread, before, at->address) : nullptr;
        const bool has_depth = at && found.inline_depth < code.source_frames(*at).size();
        tallies.push_back({at, has_depth ? found.inline_depth : 0});
      }
      count_in(tallies[entry->second].total, found.call);
    });
  }
  std::ranges::stable_sort(tallies, std::greater(),
                           [](const tally& each) { return each.total.time_ns; });
  for (const tally& each : tallies) visit({each.caller, each.inline_depth, each.total});
}

}  // namespace bts
