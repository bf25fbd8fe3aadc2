// SPDX-License-Identifier: MIT
#include <algorithm>
#include <ranges>
#include <tuple>
#include <utility>

#include <bts/time.hpp>

#include "records/time_blocks.hpp"

namespace bts {
namespace {

std::uint64_t latest_time(const time_mark& mark) {
  return mark.time_ns + mark.slack_ns;
}

}  // namespace

// The records from one mark to the next, and the straight lines around them, which are taken to be
// equally long.
struct stretch {
  sequence_range records;
  moment bounds;  // With the time of its start.
  std::uint64_t length_ns = 0;
  double line_ns = 0;
  time_spent spent_before;
  const time_mark* exact_end = nullptr;  // The mark of its last record, if that has one.

  [[nodiscard]] bool ends_exactly_at(sequence_number record) const {
    return exact_end != nullptr && record + 1 == records.total;
  }
  [[nodiscard]] std::uint64_t offset_of(sequence_number record) const {
    if (ends_exactly_at(record)) return length_ns;
    const double offset = line_ns * (static_cast<double>(record - records.oldest) + 1);
    return offset < static_cast<double>(length_ns) ? static_cast<std::uint64_t>(offset) : length_ns;
  }
};

class thread_times::reader {
 public:
  explicit reader(std::shared_ptr<const time_blocks> all) : blocks(std::move(all)) {
    if (const auto [index, block] = load_from(0); block) {
      first = block->marks.front();
      spent_at_first_ = block->spent_before;
    }
    if (const auto [index, block] = load_before(blocks->size()); block) last = block->marks.back();
  }

  const stretch& around(sequence_number record) {
    if (record - current_.records.oldest >= current_.records.size()) seek(record);
    return current_;
  }

  // Calls `visit` with each block that may hold something in `range`.
  void for_blocks_in(sequence_range range, auto visit) const {
    const std::size_t end = blocks_starting_by(range.total);
    std::size_t index = range.oldest == 0 ? 0 : blocks_starting_by(range.oldest - 1);
    for (index -= index > 0 ? 1 : 0; index < end; ++index)
      if (const auto block = blocks->load(index)) visit(*block);
  }

  std::shared_ptr<const time_blocks> blocks;
  std::optional<time_mark> first;
  time_mark last;

 private:
  using numbered_block = std::pair<std::size_t, std::shared_ptr<const time_block>>;

  // These two pass over damaged blocks.
  [[nodiscard]] numbered_block load_from(std::size_t index) const {
    for (; index < blocks->size(); ++index)
      if (auto block = blocks->load(index)) return {index, std::move(block)};
    return {};
  }
  [[nodiscard]] numbered_block load_before(std::size_t index) const {
    while (index-- > 0)
      if (auto block = blocks->load(index)) return {index, std::move(block)};
    return {};
  }

  [[nodiscard]] std::size_t blocks_starting_by(sequence_number sequence) const {
    std::size_t low = 0;
    for (std::size_t high = blocks->size(); low < high;) {
      const std::size_t middle = low + (high - low) / 2;
      if (blocks->first_sequence(middle) <= sequence)
        low = middle + 1;
      else
        high = middle;
    }
    return low;
  }

  // The window is the block with the last mark before `record`, and the first mark of the next.
  void move_window(sequence_number record) {
    const auto [index, block] = load_before(blocks_starting_by(record));
    // The file may have been damaged since it was opened.
    window_ = block ? block->marks : std::vector{*first};
    spent_.assign(1, block ? block->spent_before : spent_at_first_);
    for (std::size_t i = 1; i < window_.size(); ++i) {
      spent_.push_back(spent_.back());
      add_interval(spent_.back(), window_[i - 1], window_[i]);
    }
    const auto [next_index, next] = load_from(index + 1);
    window_end_ = all_sequences.total;
    if (next) {
      time_mark following = next->marks.front();
      keep_in_order(window_.back(), following);
      window_.push_back(following);
      window_end_ = following.sequence;
    }
    after_ = 0;
  }

  void seek(sequence_number record) {
    if (record < first->sequence) {
      current_ = {{0, first->sequence}, {first->time_ns, 0, latest_time(*first)}};
      current_.spent_before = spent_at_first_;
      return;
    }
    if (window_.empty() || record < window_.front().sequence || record >= window_end_)
      move_window(record);
    const auto lies_before = [&](std::size_t index) {
      return index < window_.size() && window_[index - 1].sequence <= record &&
             record < window_[index].sequence;
    };
    if (!lies_before(++after_)) {
      after_ = static_cast<std::size_t>(
          std::ranges::upper_bound(window_, record, {}, &time_mark::sequence) - window_.begin());
    }
    const time_mark& from = window_[after_ - 1];
    current_ = {{from.sequence, all_sequences.total}, {from.time_ns, from.time_ns, end_of_time}};
    current_.spent_before = spent_[std::min(after_, spent_.size()) - 1];
    if (after_ == window_.size()) return;
    const time_mark& to = window_[after_];
    current_.records.total = to.sequence;
    current_.bounds.latest_ns = latest_time(to);
    current_.length_ns = to.time_ns - from.time_ns;
    current_.line_ns = static_cast<double>(current_.length_ns) /
                       static_cast<double>(current_.records.size() + (to.is_at_branch ? 0 : 1));
    if (to.is_at_branch) current_.exact_end = &to;
  }

  time_spent spent_at_first_;
  std::vector<time_mark> window_;
  std::vector<time_spent> spent_;  // Up to each mark of the window's block.
  sequence_number window_end_ = 0;
  std::size_t after_ = 0;  // The mark that ends current_.
  stretch current_;
};

thread_times::thread_times(std::span<const time_mark> marks, std::span<const timed_syscall> calls) {
  time_block block{.marks = {marks.begin(), marks.end()}, .calls = {calls.begin(), calls.end()}};
  const auto place = [](const timed_syscall& call) {
    return std::tuple(call.sequence, call.start_ns);
  };
  std::ranges::stable_sort(block.calls, {}, place);
  for (const timed_syscall& call : block.calls) {
    block.marks.push_back({call.sequence, call.start_ns, activity::system_call});
    block.marks.push_back({call.sequence, call.end_ns,
                           call.has_returned ? activity::running : activity::system_call});
  }
  if (block.marks.empty()) return;
  std::ranges::stable_sort(block.marks, {}, [](const time_mark& mark) {
    return std::tuple(mark.sequence, mark.time_ns);
  });
  for (std::size_t i = 1; i < block.marks.size(); ++i)
    keep_in_order(block.marks[i - 1], block.marks[i]);
  *this = times_in(split_into_blocks(block.marks, block.calls, block.spent_before));
}

thread_times::thread_times(std::shared_ptr<const time_blocks> blocks)
    : reader_(blocks ? std::make_shared<reader>(std::move(blocks)) : nullptr) {
  if (reader_ && !reader_->first) reader_ = nullptr;
}

std::shared_ptr<const time_blocks> thread_times::blocks() const {
  return reader_ ? reader_->blocks : nullptr;
}

bool thread_times::empty() const {
  return !reader_;
}

std::uint64_t thread_times::begin_ns() const {
  return reader_ ? reader_->first->time_ns : 0;
}

std::uint64_t thread_times::end_ns() const {
  return reader_ ? reader_->last.time_ns : 0;
}

moment thread_times::time_of(sequence_number record) const {
  if (!reader_) return {};
  const stretch& around = reader_->around(record);
  moment when = around.bounds;
  when.ns += around.offset_of(record);
  if (around.ends_exactly_at(record)) when.earliest_ns = when.ns;
  return when;
}

// Events happen at stops. Where the thread has stopped more than once between two records, the
// bounds take in all those stops.
moment thread_times::time_of_event(sequence_number sequence) const {
  if (!reader_) return {};
  const moment after = time_of(sequence);
  const moment before = sequence > 0 ? time_of(sequence - 1) : moment{begin_ns(), begin_ns()};
  moment when{before.ns + (after.ns - before.ns) / 2, before.earliest_ns, after.latest_ns};
  const std::vector<time_mark> here = marks({sequence, sequence + 1});
  const auto last_stop =
      std::ranges::find(here | std::views::reverse, activity::stopped, &time_mark::then).base();
  if (last_stop == here.begin()) return when;
  when.ns = last_stop[-1].time_ns;
  when.latest_ns = latest_time(last_stop == here.end() ? here.back() : *last_stop);
  return when;
}

sequence_number thread_times::sequence_at(std::uint64_t time_ns) const {
  if (!reader_) return 0;
  sequence_number low = reader_->first->sequence;
  for (sequence_number high = reader_->last.sequence; low < high;) {
    const sequence_number middle = low + (high - low) / 2;
    if (time_of(middle).ns <= time_ns)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

time_spent thread_times::spent_until(sequence_number record) const {
  if (!reader_) return {};
  const stretch& around = reader_->around(record);
  time_spent spent = around.spent_before;
  spent.running_ns += around.offset_of(record);
  return spent;
}

std::vector<time_mark> thread_times::marks(sequence_range range) const {
  std::vector<time_mark> found;
  if (!reader_ || range.oldest >= range.total) return found;
  reader_->for_blocks_in(range, [&](const time_block& block) {
    found.insert(found.end(),
                 std::ranges::lower_bound(block.marks, range.oldest, {}, &time_mark::sequence),
                 std::ranges::lower_bound(block.marks, range.total, {}, &time_mark::sequence));
  });
  return found;
}

std::vector<timed_syscall> thread_times::system_calls(sequence_range range) const {
  std::vector<timed_syscall> found;
  if (!reader_ || range.oldest >= range.total) return found;
  reader_->for_blocks_in(range, [&](const time_block& block) {
    auto call = std::ranges::lower_bound(block.calls, range.oldest, {}, &timed_syscall::sequence);
    for (; call != block.calls.end() && call->sequence < range.total; ++call) {
      if (!found.empty() && !found.back().has_returned && found.back().start_ns == call->start_ns)
        found.pop_back();
      found.push_back(*call);
    }
  });
  return found;
}

std::optional<timed_syscall> thread_times::unfinished_call() const {
  if (!reader_) return std::nullopt;
  const auto calls = system_calls({reader_->last.sequence, all_sequences.total});
  if (calls.empty() || calls.back().has_returned) return std::nullopt;
  return calls.back();
}

}  // namespace bts
