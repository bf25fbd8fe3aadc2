// SPDX-License-Identifier: MIT
// A thread's records as an array whose index 0 is the newest.
#pragma once

#include <compare>
#include <cstddef>
#include <iterator>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <bts/export.h>
#include <bts/record.hpp>

namespace bts {

// The sequence numbers [oldest, total). `oldest` is also how many records were overwritten.
struct sequence_range {
  sequence_number oldest = 0;
  sequence_number total = 0;
  [[nodiscard]] std::uint64_t size() const { return total - oldest; }
  friend bool operator==(const sequence_range&, const sequence_range&) = default;
};

// Where a history's records come from: a ring or a file.
class BTS_API record_store {
 public:
  virtual ~record_store();

  // What is held now.
  virtual sequence_range held() = 0;

  // Fills all of `out`, oldest first, from `first` on. A record that can't be had is a gap.
  virtual void read(sequence_number first, std::span<record> out) = 0;
};

// The records that a thread held when the history was taken, newest first, fetched in batches.
//
// Positions are bound to sequence numbers, so a history keeps its meaning while the thread runs
// on: a record that is overwritten before it is fetched reads as a gap. A history may outlive the
// session or file that it came from. Its iterators last until it and all its copies are gone; one
// that is taken from a temporary history counts as such a copy itself. Reading fills a cache that
// copies share, so use them from one thread at a time.
class BTS_API history {
  struct window;

 public:
  // No call of the library takes or gives an iterator. The tag keeps the inline functions of this
  // one apart from those of libbts 0.1's, which is smaller, in a program that has both.
  class [[gnu::abi_tag("owning")]] iterator {
   public:
    // Records are values, so `->` points into a copy, which lasts to the end of the expression.
    struct pointer {
      record value;
      const record* operator->() const { return &value; }
    };

    using iterator_concept = std::random_access_iterator_tag;
    using iterator_category = std::random_access_iterator_tag;
    using value_type = record;
    using reference = record;
    using difference_type = std::ptrdiff_t;

    iterator() = default;

    record operator*() const { return window_->at(sequence()); }
    pointer operator->() const { return {**this}; }
    record operator[](difference_type offset) const {
      return window_->at(sequence() - static_cast<sequence_number>(offset));
    }
    [[nodiscard]] sequence_number sequence() const { return after_ - 1; }

    iterator& operator+=(difference_type offset) {
      after_ -= static_cast<sequence_number>(offset);
      return *this;
    }
    iterator& operator-=(difference_type offset) { return *this += -offset; }
    iterator& operator++() { return *this += 1; }
    iterator& operator--() { return *this -= 1; }
    iterator operator++(int) { return ++*this - 1; }
    iterator operator--(int) { return --*this + 1; }

    friend iterator operator+(iterator it, difference_type offset) {
      it += offset;
      return it;
    }
    friend iterator operator+(difference_type offset, iterator it) {
      it += offset;
      return it;
    }
    friend iterator operator-(iterator it, difference_type offset) {
      it -= offset;
      return it;
    }
    friend difference_type operator-(const iterator& a, const iterator& b) {
      return static_cast<difference_type>(b.after_ - a.after_);
    }
    friend bool operator==(const iterator& a, const iterator& b) { return a.after_ == b.after_; }
    friend std::strong_ordering operator<=>(const iterator& a, const iterator& b) {
      return b.after_ <=> a.after_;
    }

   private:
    friend class history;
    iterator(window* cache, sequence_number after, std::shared_ptr<window> owned = {})
        : window_(cache), after_(after), owned_(std::move(owned)) {}

    window* window_ = nullptr;
    sequence_number after_ = 0;
    std::shared_ptr<window> owned_;  // Null unless it is needed, so that copying stays cheap.
  };

  history() = default;
  explicit history(std::shared_ptr<record_store> store);

  [[nodiscard]] iterator begin() const& { return {window_.get(), range_.total}; }
  [[nodiscard]] iterator end() const& { return {window_.get(), range_.oldest}; }
  [[nodiscard]] iterator begin() const&& { return {window_.get(), range_.total, window_}; }
  [[nodiscard]] iterator end() const&& { return {window_.get(), range_.oldest, window_}; }
  [[nodiscard]] std::size_t size() const { return range_.size(); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  // `index` must be less than size().
  record operator[](std::size_t index) const { return window_->at(range_.total - 1 - index); }

  [[nodiscard]] sequence_range range() const { return range_; }
  // The newest `count` records, or all of them if there are fewer.
  [[nodiscard]] history last(std::uint64_t count) const;
  // The part that lies within `wanted`.
  [[nodiscard]] history slice(sequence_range wanted) const;

  // The fastest way through a long history: copies records from `first` on, oldest first, and
  // returns the part of `out` that it filled. That is empty if `first` is outside range().
  [[nodiscard]] std::span<record> read(sequence_number first, std::span<record> out) const;

 private:
  struct BTS_API window {
    record at(sequence_number sequence) {
      if (sequence - first >= count) [[unlikely]]
        fetch(sequence);
      return records[sequence - first];
    }
    void fetch(sequence_number sequence);

    sequence_number first = 0;
    std::uint64_t count = 0;
    std::vector<record> records;
    sequence_range bounds;
    std::shared_ptr<record_store> store;
  };

  std::shared_ptr<window> window_;
  sequence_range range_;
};

static_assert(std::random_access_iterator<history::iterator>);

}  // namespace bts
