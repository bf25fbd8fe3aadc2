// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <vector>

#include "analysis/resolver_state.hpp"

namespace bts {

// Stands for the start of a line that is not known. No instruction can begin there.
inline constexpr std::uint64_t unknown_start = UINT64_MAX;

// A straight line and the branch that ends it.
struct line_step {
  std::uint64_t start = 0;
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  bool operator==(const line_step&) const = default;
};

// What has been worked out about each distinct step of a thread. A long trace repeats few steps,
// so that one probe of this table is all the work for most records.
template <typename Facts>
class step_table {
 public:
  struct entry {
    line_step step;
    sequence_number valid_until = 0;  // Then the code changes, and the facts are out of date.
    bool used = false;
    Facts facts{};
  };

  // A new entry is already out of date.
  entry& operator[](const line_step& step) {
    entry& slot = probe(step);
    return slot.used ? slot : add(step);
  }

  // Unused ones among them.
  std::vector<entry>& entries() { return entries_; }

 private:
  entry& probe(const line_step& step) {
    for (std::uint64_t index = mix_words(step.start, step.from, step.to);; ++index) {
      entry& slot = entries_[index & mask_];
      if (slot.step == step || !slot.used) return slot;
    }
  }

  [[gnu::noinline]] entry& add(const line_step& step) {
    if (++size_ * 4 > entries_.size()) {
      std::vector<entry> old(entries_.size() * 2);
      old.swap(entries_);
      mask_ = entries_.size() - 1;
      for (const entry& moved : old)
        if (moved.used) probe(moved.step) = moved;
    }
    return probe(step) = {.step = step, .used = true};
  }

  std::size_t mask_ = 255;
  std::vector<entry> entries_ = std::vector<entry>(mask_ + 1);
  std::size_t size_ = 0;
};

}  // namespace bts
