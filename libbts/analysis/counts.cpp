// SPDX-License-Identifier: MIT
#include <bts/counts.hpp>
#include <bts/timeline.hpp>

#include "analysis/code_reader.hpp"
#include "analysis/straight_line.hpp"

namespace bts {
namespace {

struct place_pair {
  const place* first;
  const place* second;
  std::uint64_t detail;
  bool operator==(const place_pair&) const = default;
  [[nodiscard]] std::uint64_t hash() const {
    return mix_words(word_of(first), word_of(second), detail);
  }
};

// A straight line and the branch that ends it, by where they are in their files.
struct step_in_files {
  file_location start;
  std::uint64_t length = 0;  // Up to the branch.
  file_location target;
  bool operator==(const step_in_files&) const = default;
  [[nodiscard]] std::uint64_t hash() const {
    return mix_words(start.offset, length, target.offset);
  }
};

class execution_counter {
 public:
  execution_counter(resolver::implementation& code, bool joins_mappings)
      : code_(code), joins_mappings_(joins_mappings) {}

  void count(thread_id thread) {
    thread_ = thread;
    start_ = unknown_start;
    steps_ = {};
    timeline(code_.source(), thread).slice(all_time).replay(*this);
    steps_.for_each_value([this](const tally& pending) { settle(pending); });
  }

  void on_records(sequence_number sequence, std::span<const record> records) {
    std::uint64_t start = start_;
    for (const record& entry : records) {
      if (entry.is_branch()) [[likely]] {
        tally& step = steps_.find_or_add({start, entry.from(), entry.to()}).first;
        if (sequence >= step.valid_until) [[unlikely]]
          renew(step, sequence, start, entry);
        ++step.count;
        start = entry.to();
      } else if (loses_branches(entry)) {
        ++counts_.gaps;
        start = unknown_start;
      }
      ++sequence;
    }
    start_ = start;
  }

  void on_event(const event& happened) {
    const std::optional<flow_cut> cut = cut_by(happened);
    if (!cut) return;
    sequence_range valid = all_time;
    if (cut->end && *cut->end != start_)
      if (const index range = find_range(happened.sequence, start_, *cut->end, false, valid);
          range != no_range)
        ++counts_.ranges[range].count;
    start_ = cut->next_start.value_or(unknown_start);
  }

  execution_counts finish() { return std::move(counts_); }

 private:
  using index = std::uint32_t;
  static constexpr index no_range = UINT32_MAX;

  struct tally {
    std::uint64_t count = 0;  // Not yet added to the counts.
    index edge = 0;
    index range = no_range;
    sequence_number valid_until = 0;
  };

  void settle(const tally& pending) {
    if (pending.count == 0) return;
    counts_.branches += pending.count;
    counts_.edges[pending.edge].count += pending.count;
    if (pending.range != no_range) counts_.ranges[pending.range].count += pending.count;
  }

  [[gnu::noinline]] void renew(tally& step, sequence_number sequence, std::uint64_t start,
                               const record& entry) {
    settle(step);
    sequence_range valid = all_time;
    const auto key = joins_mappings_ ? find_in_files(sequence, start, entry, valid) : std::nullopt;
    if (!key) {
      step = resolve_step(sequence, start, entry);
      return;
    }
    const auto [first_seen, is_new] = steps_in_files_.find_or_add(*key);
    if (is_new) first_seen = resolve_step(sequence, start, entry);
    step = {0, first_seen.edge, first_seen.range, valid.total};
  }

  std::optional<step_in_files> find_in_files(sequence_number sequence, std::uint64_t start,
                                             const record& entry, sequence_range& valid) {
    const auto first = code_.position_in_file(thread_, sequence, start, entry.from(), valid);
    const auto target = code_.position_in_file(thread_, sequence, entry.to(), entry.to(), valid);
    if (!first || !target) return std::nullopt;
    return step_in_files{*first, entry.from() - start, *target};
  }

  tally resolve_step(sequence_number sequence, std::uint64_t start, const record& entry) {
    sequence_range valid = all_time;
    const resolved_branch taken = code_.resolve(thread_, sequence, *entry.as_branch(), valid);
    const auto [edge, is_new] =
        edges_.find_or_add({taken.from, taken.to, static_cast<std::uint64_t>(taken.kind)});
    if (is_new) {
      edge = counts_.edges.size();
      counts_.edges.push_back({taken.from, taken.to, taken.kind});
    }
    const index range = find_range(sequence, start, entry.from(), true, valid);
    return {0, edge, range, valid.total};
  }

  index find_range(sequence_number sequence, std::uint64_t start, std::uint64_t end,
                   bool ends_in_branch, sequence_range& valid) {
    if (start == unknown_start || end < start) return no_range;
    code_reader reader(code_, thread_, sequence);
    reader.cover(start, end);
    valid = overlap(valid, reader.valid());
    const place* first = &code_.locate(thread_, sequence, start);
    const place* last = &code_.locate(thread_, sequence, end);
    const auto [range, is_new] =
        ranges_.find_or_add({first, last, reader.version() * 2 + ends_in_branch});
    if (is_new) {
      range = counts_.ranges.size();
      counts_.ranges.push_back({first, last, ends_in_branch, 0, thread_, sequence});
    }
    return range;
  }

  resolver::implementation& code_;
  bool joins_mappings_;
  thread_id thread_{};
  std::uint64_t start_ = unknown_start;
  flat_map<flow_step, tally> steps_;
  flat_map<step_in_files, tally> steps_in_files_;
  flat_map<place_pair, index> edges_;
  flat_map<place_pair, index> ranges_;
  execution_counts counts_;
};

// The lengths of a range's instructions. False if they can't be had, or don't fit it.
bool decode_range(resolver::implementation& code, const range_count& range,
                  std::vector<std::uint8_t>& lengths) {
  code_reader reader(code, range.thread, range.sequence);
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
  execution_counter counter(code.internals(), false);
  for (const thread_id thread : threads) counter.count(thread);
  return counter.finish();
}

execution_counts count_execution_by_file(resolver& code, std::span<const thread_id> threads) {
  execution_counter counter(code.internals(), true);
  for (const thread_id thread : threads) counter.count(thread);
  return counter.finish();
}

instruction_counts count_instructions(resolver& code, std::span<const range_count> ranges) {
  instruction_counts counts;
  std::vector<std::size_t> ordinals;  // By the number of the place: from 1, or 0 if it is new.
  std::vector<std::uint8_t> lengths;
  for (const range_count& range : ranges) {
    if (!decode_range(code.internals(), range, lengths)) {
      counts.undecoded_runs += range.count;
      continue;
    }
    std::uint64_t address = range.first->address;
    for (const std::uint8_t length : lengths) {
      const known_place& at = code.internals().locate(range.thread, range.sequence, address);
      if (at.number >= ordinals.size()) ordinals.resize(2 * at.number + 1);
      if (ordinals[at.number] == 0) {
        counts.instructions.push_back({&at, length});
        ordinals[at.number] = counts.instructions.size();
      }
      counts.instructions[ordinals[at.number] - 1].count += range.count;
      address += length;
    }
  }
  return counts;
}

}  // namespace bts
