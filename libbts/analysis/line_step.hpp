// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "analysis/flat_map.hpp"

namespace bts {

// Stands for the start of a line that is not known. No instruction can begin there.
inline constexpr std::uint64_t unknown_start = UINT64_MAX;

// A straight line and the branch that ends it. A long trace repeats few of these, so an analysis
// works each out once, and again only when its code has changed.
struct line_step {
  std::uint64_t start = 0;
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  bool operator==(const line_step&) const = default;
  [[nodiscard]] std::uint64_t hash() const { return mix_words(start, from, to); }
};

}  // namespace bts
