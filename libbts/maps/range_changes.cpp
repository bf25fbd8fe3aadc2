// SPDX-License-Identifier: MIT
#include "maps/range_changes.hpp"

#include <algorithm>

namespace bts {

range_changes::range_changes(const std::vector<change>& changes) {
  for (const change& next : changes) bounds_.insert(bounds_.end(), {next.start, next.end});
  std::ranges::sort(bounds_);
  bounds_.erase(std::unique(bounds_.begin(), bounds_.end()), bounds_.end());
  nodes_.resize(2 * bounds_.size());

  const auto leaf = [&](std::uint64_t bound) -> std::size_t {
    return std::ranges::lower_bound(bounds_, bound) - bounds_.begin() + bounds_.size();
  };
  for (const change& next : changes) {
    for (std::size_t low = leaf(next.start), high = leaf(next.end); low < high;
         low /= 2, high /= 2) {
      if (low % 2 == 1) nodes_[low++].push_back(next.id);
      if (high % 2 == 1) nodes_[--high].push_back(next.id);
    }
  }
}

range_changes::neighbours range_changes::around(std::uint64_t address, number moment) const {
  neighbours found;
  const auto bound = std::ranges::upper_bound(bounds_, address);
  if (bound != bounds_.end()) found.same_until = *bound;
  if (bound == bounds_.begin()) return found;

  for (std::size_t node = bound - bounds_.begin() - 1 + bounds_.size(); node > 0; node /= 2) {
    const std::vector<number>& ids = nodes_[node];
    const auto next = std::ranges::lower_bound(ids, moment);
    if (next != ids.begin()) found.before = std::max(found.before.value_or(0), next[-1]);
    if (next != ids.end()) found.after = std::min(found.after.value_or(*next), *next);
  }
  return found;
}

}  // namespace bts
