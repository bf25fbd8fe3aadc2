// SPDX-License-Identifier: MIT
// A merge of sorted lists. For newest first, times are mirrored, so that the rest need not know.
#include <algorithm>
#include <deque>
#include <optional>
#include <queue>
#include <set>
#include <utility>
#include <vector>

#include <bts/merge.hpp>

namespace bts {
namespace {

class merge_cursor {
 public:
  merge_cursor(const timeline& items, thread_times times, bool is_backwards)
      : times_(std::move(times)),
        is_backwards_(is_backwards),
        next_(is_backwards ? items.end() : items.begin()),
        end_(is_backwards ? items.begin() : items.end()),
        records_left_(items.range()) {}

  // Moves to the next item; false if there is none.
  bool step() {
    if (next_ == end_) return false;
    item = is_backwards_ ? *--next_ : *next_++;
    const moment before = when;
    const std::uint64_t floor = key;
    when = item.happened ? times_.time_of_event(item.sequence) : times_.time_of(item.sequence);
    key = std::max(floor, mirrored(when).ns);
    when.ns = is_backwards_ ? ~key : key;
    begins_stretch = item.happened || !std::exchange(was_record_, true) ||
                     when.earliest_ns != before.earliest_ns || when.latest_ns != before.latest_ns;
    if (item.happened) was_record_ = false;
    return true;
  }

  // The current item has been visited.
  void pass() {
    if (item.happened) return;
    if (is_backwards_)
      --records_left_.total;
    else
      ++records_left_.oldest;
  }

  // The earliest that any record yet to be visited can have been made, in mirrored time.
  [[nodiscard]] std::optional<std::uint64_t> next_bound() const {
    if (records_left_.size() == 0) return std::nullopt;
    return mirrored(times_.time_of(is_backwards_ ? records_left_.total - 1 : records_left_.oldest))
        .earliest_ns;
  }

  [[nodiscard]] moment mirrored(const moment& real) const {
    return is_backwards_ ? moment{~real.ns, ~real.latest_ns, ~real.earliest_ns} : real;
  }

  timeline::item item;
  moment when;
  std::uint64_t key = 0;  // The mirrored estimate.
  bool begins_stretch = true;

 private:
  thread_times times_;
  bool is_backwards_;
  bool was_record_ = false;
  timeline::iterator next_;
  timeline::iterator end_;
  sequence_range records_left_;
};

// The latest bound among the records that have been visited, leaving out any one thread's.
class latest_visited {
 public:
  void add(std::size_t line, std::uint64_t bound) {
    if (line == line_ || !latest_) {
      latest_ = std::max(latest_.value_or(0), bound);
      line_ = line;
    } else if (bound > *latest_) {
      runner_up_ = std::exchange(latest_, bound);
      line_ = line;
    } else {
      runner_up_ = std::max(runner_up_.value_or(0), bound);
    }
  }
  [[nodiscard]] std::optional<std::uint64_t> without(std::size_t line) const {
    return line == line_ ? runner_up_ : latest_;
  }

 private:
  std::size_t line_ = 0;
  std::optional<std::uint64_t> latest_;
  std::optional<std::uint64_t> runner_up_;  // Of another thread than `line_`.
};

class timeline_merger {
 public:
  timeline_merger(const trace& source, std::span<const thread_line> lines, bool is_backwards) {
    for (const thread_line& line : lines) {
      cursors_.emplace_back(line.items, times_of(source, line.thread), is_backwards);
      if (cursors_.back().step()) put_back(cursors_.size() - 1);
    }
  }

  void run(merge_order order, const std::function<bool(const merged_item&)>& visit) {
    while (!waiting_.empty()) {
      const std::size_t line = waiting_.top().second;
      merge_cursor& cursor = cursors_[line];
      waiting_.pop();
      if (const auto bound = cursor.next_bound()) next_bounds_.erase(next_bounds_.find(*bound));
      bool has_more = true;
      do {
        const bool is_certain = cursor.item.happened || judge(line);
        if (!visit({line, cursor.item, cursor.when, is_certain, cursor.begins_stretch})) return;
        cursor.pass();
        has_more = cursor.step();
      } while (has_more && ((order == merge_order::by_stretch && !cursor.begins_stretch) ||
                            waiting_.empty() || cursor.key <= waiting_.top().first));
      if (has_more) put_back(line);
    }
  }

 private:
  void put_back(std::size_t line) {
    waiting_.emplace(cursors_[line].key, line);
    if (const auto bound = cursors_[line].next_bound()) next_bounds_.insert(*bound);
  }

  // Whether the order of the line's current record is certain.
  bool judge(std::size_t line) {
    const moment when = cursors_[line].mirrored(cursors_[line].when);
    const std::optional<std::uint64_t> behind = visited_.without(line);
    visited_.add(line, when.latest_ns);
    return (!behind || *behind < when.earliest_ns) &&
           (next_bounds_.empty() || when.latest_ns < *next_bounds_.begin());
  }

  using keyed_line = std::pair<std::uint64_t, std::size_t>;
  std::deque<merge_cursor> cursors_;
  std::priority_queue<keyed_line, std::vector<keyed_line>, std::greater<>> waiting_;
  std::multiset<std::uint64_t> next_bounds_;  // Of the waiting lines.
  latest_visited visited_;
};

}  // namespace

void merge_timelines(const trace& source, std::span<const thread_line> lines, merge_order order,
                     time_direction direction,
                     const std::function<bool(const merged_item&)>& visit) {
  timeline_merger(source, lines, direction == time_direction::newest_first).run(order, visit);
}

}  // namespace bts
