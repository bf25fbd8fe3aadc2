// SPDX-License-Identifier: MIT
// One thread's records and events in the order in which they happened.
#pragma once

#include <algorithm>
#include <cstddef>
#include <iterator>
#include <span>
#include <vector>

#include <bts/export.h>
#include <bts/trace.hpp>

namespace bts {

// Oldest first; `line | std::views::reverse` goes the other way. An event comes just before the
// record that has its sequence number.
//
// A timeline is a cheap view, which lasts as long as the trace's events do. Its iterators last as
// long as the timeline. It shares its history's cache, so use it from one thread at a time.
class BTS_API timeline {
 public:
  // A record or an event.
  struct item {
    sequence_number sequence = 0;
    const event* happened = nullptr;  // Null for a record.
    record entry;                     // Means nothing for an event.
  };

  class iterator {
   public:
    using iterator_concept = std::bidirectional_iterator_tag;
    using iterator_category = std::bidirectional_iterator_tag;
    using value_type = item;
    using reference = item;
    using pointer = void;
    using difference_type = std::ptrdiff_t;

    iterator() = default;

    item operator*() const {
      if (is_at_event()) return {line_->events_[event_].sequence, &line_->events_[event_], {}};
      return {record_, nullptr, line_->records_[line_->range().total - 1 - record_]};
    }
    iterator& operator++() {
      if (is_at_event())
        ++event_;
      else
        ++record_;
      return *this;
    }
    iterator& operator--() {
      if (follows_event())
        --event_;
      else
        --record_;
      return *this;
    }
    iterator operator++(int) {
      const iterator before = *this;
      ++*this;
      return before;
    }
    iterator operator--(int) {
      const iterator before = *this;
      --*this;
      return before;
    }
    friend bool operator==(const iterator&, const iterator&) = default;

   private:
    friend class timeline;
    iterator(const timeline* line, sequence_number next_record, std::size_t next_event)
        : line_(line), record_(next_record), event_(next_event) {}

    [[nodiscard]] bool is_at_event() const {
      return event_ < line_->events_.size() &&
             (line_->events_[event_].sequence <= record_ || record_ == line_->range().total);
    }
    [[nodiscard]] bool follows_event() const {
      return event_ > 0 &&
             (line_->events_[event_ - 1].sequence >= record_ || record_ == line_->range().oldest);
    }

    const timeline* line_ = nullptr;
    sequence_number record_ = 0;  // The first record that does not lie before this position,
    std::size_t event_ = 0;       // and the index of the first such event.
  };

  timeline() = default;
  // All that the trace holds of the thread, with the events that outlived their records.
  timeline(const trace& source, thread_id thread);
  // `events` must be in order.
  timeline(history records, std::span<const event> events);

  [[nodiscard]] const history& records() const { return records_; }
  [[nodiscard]] std::span<const event> events() const { return events_; }
  [[nodiscard]] sequence_range range() const { return records_.range(); }

  // The records within `wanted`, and the events among them and at both of their ends.
  [[nodiscard]] timeline slice(sequence_range wanted) const;
  // All that came before, or after, one of events().
  [[nodiscard]] timeline before(const event& happened) const;
  [[nodiscard]] timeline after(const event& happened) const;

  [[nodiscard]] iterator begin() const& { return {this, range().oldest, 0}; }
  [[nodiscard]] iterator end() const& { return {this, range().total, events_.size()}; }
  // The first item whose sequence number is at least `sequence`; end() if there is none.
  [[nodiscard]] iterator lower_bound(sequence_number sequence) const&;
  // The position of one of events().
  [[nodiscard]] iterator find(const event& happened) const&;
  // An iterator into a temporary would dangle.
  void begin() const&& = delete;
  void end() const&& = delete;
  void lower_bound(sequence_number sequence) const&& = delete;
  void find(const event& happened) const&& = delete;

  // The fastest way through a long timeline. Oldest first, calls `visitor.on_event(event)` for each
  // event and `visitor.on_records(first, span)` for each batch of the records between them.
  template <typename Visitor>
  void replay(Visitor& visitor) const {
    constexpr std::size_t batch_records = 4096;
    std::vector<record> buffer(std::min(batch_records, records_.size()));
    sequence_number now = range().oldest;
    const auto replay_up_to = [&](sequence_number stop) {
      while (now < stop) {
        // Batches are aligned, as a file's blocks are.
        const std::size_t size = std::min(stop - now, batch_records - now % batch_records);
        visitor.on_records(
            now, std::span<const record>(records_.read(now, std::span(buffer).first(size))));
        now += size;
      }
    };
    for (const event& happened : events_) {
      replay_up_to(std::min(happened.sequence, range().total));
      visitor.on_event(happened);
    }
    replay_up_to(range().total);
  }

 private:
  history records_;
  std::span<const event> events_;
};

static_assert(std::bidirectional_iterator<timeline::iterator>);

}  // namespace bts
