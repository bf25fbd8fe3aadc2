// SPDX-License-Identifier: MIT
#include "sources/time/time_log.hpp"

#include <algorithm>

namespace bts {
namespace {

// A thread can stop any number of times between two records. So many marks are kept from either end
// of such a run.
constexpr std::ptrdiff_t kept_at_one_place = 256;

// `neighbours` is how many to keep on either side of each range. The ranges are in order.
template <typename Item>
void keep_items_in(std::vector<Item>& items, std::span<const sequence_range> wanted,
                   std::ptrdiff_t neighbours) {
  auto kept_end = items.begin();
  auto rest = items.begin();
  for (const sequence_range& range : wanted) {
    auto first = std::ranges::lower_bound(rest, items.end(), range.oldest, {}, &Item::sequence);
    auto last = std::ranges::upper_bound(first, items.end(), range.total, {}, &Item::sequence);
    first -= std::min(neighbours, first - rest);
    last += std::min(neighbours, items.end() - last);
    kept_end = kept_end == first ? last : std::move(first, last, kept_end);
    rest = last;
  }
  items.erase(kept_end, items.end());
}

template <typename Item>
void thin_long_runs(std::vector<Item>& items) {
  auto kept_end = items.begin();
  std::ptrdiff_t earlier = 0;  // At the same place.
  sequence_number place = 0;
  for (auto item = items.begin(); item != items.end(); ++item) {
    earlier = item->sequence == place ? earlier + 1 : 0;
    place = item->sequence;
    if (earlier <= kept_at_one_place || items.end() - item <= kept_at_one_place ||
        item[kept_at_one_place].sequence != place) {
      *kept_end++ = *item;
    }
  }
  items.erase(kept_end, items.end());
}

}  // namespace

timed_syscall time_log::in_order(timed_syscall call) const {
  if (!marks_.empty()) call.sequence = std::max(call.sequence, marks_.front().sequence);
  if (!calls_.empty()) call.sequence = std::max(call.sequence, calls_.back().sequence);
  return call;
}

void time_log::add(timed_syscall call) {
  calls_.push_back(in_order(call));
}

void time_log::add(std::span<const branch_time> branches, std::uint32_t slack_ns) {
  branches_.insert(branches_.end(), branches.begin(), branches.end());
  branch_slack_ns_ = std::max(branch_slack_ns_, slack_ns);
}

void time_log::keep_only(std::span<const sequence_range> wanted) {
  keep_items_in(marks_, wanted, 1);
  keep_items_in(branches_, wanted, 1);
  keep_items_in(calls_, wanted, 0);
  thin_long_runs(marks_);
  thin_long_runs(calls_);
}

void time_log::shrink_to_fit() {
  marks_.shrink_to_fit();
  calls_.shrink_to_fit();
  branches_.shrink_to_fit();
}

std::vector<time_mark> time_log::merged_marks(std::span<const time_mark> last_marks) const {
  std::vector<time_mark> merged;
  merged.reserve(marks_.size() + branches_.size() + last_marks.size());
  const auto append = [&merged](time_mark mark) {
    if (!merged.empty()) keep_in_order(merged.back(), mark);
    merged.push_back(mark);
  };
  auto branch = branches_.begin();
  const auto append_branches_up_to = [&](sequence_number end) {
    for (; branch != branches_.end() && branch->sequence <= end; ++branch)
      append({branch->sequence, branch->time_ns, activity::running, true, branch_slack_ns_});
  };
  for (const std::span<const time_mark> part : {std::span(marks_), last_marks}) {
    for (const time_mark& mark : part) {
      append_branches_up_to(mark.sequence);
      append(mark);
    }
  }
  append_branches_up_to(all_sequences.total);
  return merged;
}

std::vector<timed_syscall> time_log::calls_with(const timed_syscall* unfinished) const {
  std::vector<timed_syscall> calls = calls_;
  if (unfinished != nullptr) calls.push_back(in_order(*unfinished));
  return calls;
}

time_block_list time_log::blocks(std::span<const time_mark> last_marks,
                                 const timed_syscall* unfinished) const {
  time_spent spent = spent_before_;
  return split_into_blocks(merged_marks(last_marks), calls_with(unfinished), spent);
}

time_block_list time_log::take_blocks(const timed_syscall* unfinished) {
  const std::vector<time_mark> merged = merged_marks({});
  time_block_list taken = split_into_blocks(merged, calls_with(unfinished), spent_before_);
  if (!merged.empty()) marks_.assign(1, merged.back());
  calls_.clear();
  branches_.clear();
  return taken;
}

}  // namespace bts
