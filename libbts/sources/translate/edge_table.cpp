// SPDX-License-Identifier: MIT
#include "sources/translate/edge_table.hpp"

namespace bts::translate {

void edge_table::clear() {
  edges_.reserve(1 << 14);  // Enough for a short run, which then copies none.
  edges_.assign(1, {.indirect = true});
  targets_.assign(1, 0);
}

std::uint32_t edge_table::add(const edge& made) {
  edges_.push_back(made);
  return static_cast<std::uint32_t>(edges_.size() - 1);
}

std::uint32_t edge_table::add_target(std::uint64_t address) {
  targets_.push_back(address);
  return static_cast<std::uint32_t>(targets_.size() - 1);
}

const edge_table::edge* edge_table::find_indirect(std::uint32_t number) const {
  return number != 0 && number < edges_.size() && edges_[number].indirect ? &edges_[number]
                                                                          : nullptr;
}

// Direct and indirect branches alternate unpredictably, so the loop does not branch on which it
// has: an indirect edge has no `to`, and a direct one takes target 0, which is 0.
std::size_t edge_table::expand(std::span<const raw_record> raw, record* out) const {
  const edge* edges = edges_.data();
  const std::uint64_t* targets = targets_.data();
  const std::size_t edge_count = edges_.size() - 1;
  const std::size_t target_count = targets_.size();
  std::size_t gaps = 0;
  for (const raw_record& shared : raw) {
    raw_record copy;
    __atomic_load(&shared, &copy, __ATOMIC_RELAXED);
    if (copy.edge - std::size_t{1} < edge_count) [[likely]] {
      const edge& taken = edges[copy.edge];
      const std::uint32_t indirect = taken.indirect;
      const std::uint32_t target = copy.target & -indirect;
      if (target - indirect < target_count - indirect) [[likely]] {
        *out++ = branch{taken.from, taken.to | targets[target], taken.kind};
        continue;
      }
    }
    *out++ = gap{gap_reason::corrupted};
    ++gaps;
  }
  return gaps;
}

}  // namespace bts::translate
