// SPDX-License-Identifier: MIT
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <bts/event.hpp>
#include <bts/history.hpp>

namespace bts {

// Numbered changes to ranges of addresses, which may overlap in any way. A segment tree: it takes
// O(n log n) memory however they do.
class range_changes {
 public:
  using number = std::uint32_t;
  struct change {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    number id = 0;
  };
  struct neighbours {
    std::optional<number> before;
    std::optional<number> after;
    std::uint64_t same_until = UINT64_MAX;  // Addresses up to here have the same neighbours.
  };

  range_changes() = default;
  // Their numbers must rise.
  explicit range_changes(const std::vector<change>& changes);

  // Of the changes that cover `address`: the last below `moment`, and the first from it on.
  [[nodiscard]] neighbours around(std::uint64_t address, number moment) const;

 private:
  std::vector<std::uint64_t> bounds_;  // Leaf `i` stands for [bounds_[i], bounds_[i + 1]).
  std::vector<std::vector<number>> nodes_;
};

inline constexpr sequence_range all_time = {0, UINT64_MAX};

inline sequence_range overlap(sequence_range a, sequence_range b) {
  return {std::max(a.oldest, b.oldest), std::min(a.total, b.total)};
}

inline bool contains(sequence_range range, sequence_number sequence) {
  return sequence >= range.oldest && sequence < range.total;
}

// What an address held at some moment.
struct code_state {
  const code_mapping* mapping = nullptr;
  const code_copy* copy = nullptr;  // Takes the place of the file's bytes.
  bool ambiguous = false;
  bool is_32_bit = false;
  sequence_range valid = all_time;        // The records for which this is the answer.
  std::uint64_t same_until = UINT64_MAX;  // The addresses for which it is.
};

// One thread's code events, indexed so that any moment can be asked about in any order. The
// events must outlive it.
class code_timeline {
 public:
  code_timeline(std::span<const event> events, bool starts_32_bit);

  // After the events up to and including `sequence`.
  [[nodiscard]] code_state at(std::uint64_t address, sequence_number sequence) const;
  // For the target of branch `sequence`. Sources often learn of code only once it is reached, and
  // so announce it after the branch.
  [[nodiscard]] code_state at_target(std::uint64_t address, sequence_number sequence) const;

  struct removal {
    code_state was;
    const event* unmapped = nullptr;
  };
  // If `address` is unmapped at `sequence`: the code that it last held in this program.
  [[nodiscard]] std::optional<removal> last_removal(std::uint64_t address,
                                                    sequence_number sequence) const;

 private:
  using moment = range_changes::number;  // How many events have happened.

  [[nodiscard]] moment moment_of(sequence_number sequence) const;
  [[nodiscard]] code_state state_at(std::uint64_t address, moment now,
                                    sequence_number sequence) const;
  bool weigh(const range_changes::neighbours& changes, sequence_number sequence,
             code_state& state) const;
  [[nodiscard]] const code_mapping* mapping_of(std::optional<moment> index) const;
  [[nodiscard]] const code_copy* copy_of(std::optional<moment> index) const;

  std::span<const event> events_;
  bool starts_32_bit_;
  range_changes mappings_;
  range_changes copies_;
  std::vector<moment> executions_;
};

}  // namespace bts
