// SPDX-License-Identifier: MIT
// A straight line is the code that a thread ran from one branch's target to its next branch.
#pragma once

#include <cstdint>
#include <optional>

#include <bts/event.hpp>

#include "analysis/flat_map.hpp"

namespace bts {

// Stands for the start of a line that is not known. No instruction can begin there.
inline constexpr std::uint64_t unknown_start = UINT64_MAX;

// A straight line and the branch that ends it. A long trace repeats few of these, so an analysis
// works each out once, and again only when its code has changed.
struct flow_step {
  std::uint64_t start = 0;
  std::uint64_t from = 0;
  std::uint64_t to = 0;
  bool operator==(const flow_step&) const = default;
  [[nodiscard]] std::uint64_t hash() const { return mix_words(start, from, to); }
};

// How an event cuts the straight line of execution.
struct flow_cut {
  std::optional<std::uint64_t> end;  // The first instruction that did not run.
  std::optional<std::uint64_t> next_start;
};

// Nothing for an event that leaves the line whole.
std::optional<flow_cut> cut_by(const event& happened);

inline bool loses_branches(const record& entry) {
  const std::optional<gap> missing = entry.as_gap();
  return missing && missing->reason != gap_reason::schedule_lost;
}

}  // namespace bts
