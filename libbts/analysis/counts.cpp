// SPDX-License-Identifier: MIT
#include <unordered_map>

#include <bts/counts.hpp>

#include "analysis/line_reader.hpp"
#include "analysis/replay.hpp"
#include "analysis/step_table.hpp"

namespace bts {
namespace {

struct place_pair {
  const place* first;
  const place* second;
  std::uint64_t detail;
  bool operator==(const place_pair&) const = default;
};

struct place_pair_hash {
  std::size_t operator()(const place_pair& key) const noexcept {
    return mix_words(reinterpret_cast<std::uintptr_t>(key.first),
                     reinterpret_cast<std::uintptr_t>(key.second), key.detail);
  }
};

class execution_counter {
 public:
  explicit execution_counter(resolver::implementation& code) : code_(code) {}

  void count(thread_id thread) {
    thread_ = thread;
    start_ = unknown_start;
    steps_ = {};
    replay(code_.source(), thread, all_time, *this);
    for (auto& known_step : steps_.entries()) settle(known_step.facts);
  }

  void on_records(sequence_number sequence, std::span<const record> records) {
    std::uint64_t start = start_;
    for (const record& entry : records) {
      if (entry.is_branch()) [[likely]] {
        auto& known_step = steps_[{start, entry.from(), entry.to()}];
        if (sequence >= known_step.valid_until) [[unlikely]]
          resolve(known_step, sequence, entry.kind());
        ++known_step.facts.count;
        start = entry.to();
      } else if (loses_branches(entry)) {
        ++totals_.gaps;
        start = unknown_start;
      }
      ++sequence;
    }
    start_ = start;
  }

  void on_event(const event& happened) {
    const std::optional<line_cut> cut = cut_by(happened);
    if (!cut) return;
    sequence_range valid = all_time;
    if (cut->end && *cut->end != start_)
      if (const index range = find_range(happened.sequence, start_, *cut->end, false, valid);
          range != no_range)
        ++totals_.ranges[range].count;
    start_ = cut->next_start.value_or(unknown_start);
  }

  execution_counts finish() { return std::move(totals_); }

 private:
  using index = std::uint32_t;
  static constexpr index no_range = UINT32_MAX;

  struct tally {
    std::uint64_t count = 0;  // Not yet added to the totals.
    index edge = 0;
    index range = no_range;
  };

  void settle(tally& pending) {
    if (pending.count == 0) return;
    totals_.branches += pending.count;
    totals_.edges[pending.edge].count += pending.count;
    if (pending.range != no_range) totals_.ranges[pending.range].count += pending.count;
    pending.count = 0;
  }

  [[gnu::noinline]] void resolve(step_table<tally>::entry& known_step, sequence_number sequence,
                                 branch_kind kind) {
    settle(known_step.facts);
    const auto [start, from, to] = known_step.step;
    sequence_range valid = all_time;
    const resolved_branch taken = code_.resolve(thread_, sequence, {from, to, kind}, valid);
    const auto [edge, is_new] = edges_.try_emplace(
        {taken.from, taken.to, static_cast<std::uint64_t>(taken.kind)}, totals_.edges.size());
    if (is_new) totals_.edges.push_back({taken.from, taken.to, taken.kind});
    known_step.facts = {0, edge->second, find_range(sequence, start, from, true, valid)};
    known_step.valid_until = valid.total;
  }

  index find_range(sequence_number sequence, std::uint64_t start, std::uint64_t end,
                   bool ends_in_branch, sequence_range& valid) {
    if (start == unknown_start || end < start) return no_range;
    line_reader reader(code_, thread_, sequence);
    reader.cover(start, end);
    valid = overlap(valid, reader.valid());
    const place* first = &code_.locate(thread_, sequence, start);
    const place* last = &code_.locate(thread_, sequence, end);
    const auto [range, is_new] = ranges_.try_emplace(
        {first, last, reader.version() * 2 + ends_in_branch}, totals_.ranges.size());
    if (is_new) totals_.ranges.push_back({first, last, ends_in_branch, 0, thread_, sequence});
    return range->second;
  }

  resolver::implementation& code_;
  thread_id thread_{};
  std::uint64_t start_ = unknown_start;
  step_table<tally> steps_;
  std::unordered_map<place_pair, index, place_pair_hash> edges_;
  std::unordered_map<place_pair, index, place_pair_hash> ranges_;
  execution_counts totals_;
};

// The lengths of a range's instructions. False if they can't be had, or don't fit it.
bool decode_range(resolver::implementation& code, const range_count& range,
                  std::vector<std::uint8_t>& lengths) {
  line_reader reader(code, range.thread, range.sequence);
  const std::uint64_t last = range.last->address;
  lengths.clear();
  for (std::uint64_t at = range.first->address; at <= last; at += lengths.back()) {
    if (at == last && !range.ends_in_branch) return true;
    const fetched_instruction next = reader.fetch(at);
    if (next.status != fetch_status::decoded) return false;
    lengths.push_back(next.length);
    if (at == last) return true;
    if (!next.can_fall_through) return false;
  }
  return false;
}

}  // namespace

execution_counts count_execution(resolver& code, std::span<const thread_id> threads) {
  execution_counter counter(code.internals());
  for (const thread_id thread : threads) counter.count(thread);
  return counter.finish();
}

instruction_counts count_instructions(resolver& code, std::span<const range_count> ranges) {
  instruction_counts totals;
  std::unordered_map<const place*, std::size_t> positions;
  std::vector<std::uint8_t> lengths;
  for (const range_count& range : ranges) {
    if (!decode_range(code.internals(), range, lengths)) {
      totals.undecoded_runs += range.count;
      continue;
    }
    std::uint64_t address = range.first->address;
    for (const std::uint8_t length : lengths) {
      const place* at = &code.internals().locate(range.thread, range.sequence, address);
      const auto [position, is_new] = positions.try_emplace(at, totals.instructions.size());
      if (is_new) totals.instructions.push_back({at, length});
      totals.instructions[position->second].count += range.count;
      address += length;
    }
  }
  return totals;
}

}  // namespace bts
