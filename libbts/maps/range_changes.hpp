// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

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

}  // namespace bts
