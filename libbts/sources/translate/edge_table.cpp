// SPDX-License-Identifier: MIT
#include "sources/translate/edge_table.hpp"

#include "sources/translate/image_bindings.hpp"

namespace bts::translate {

void edge_table::clear() {
  edges_.assign(1, {.indirect = true});
  targets_.assign(1, 0);
}

void edge_table::answer_for(const edge_table& shared, const image_bindings& bindings) {
  shared_ = &shared;
  bindings_ = &bindings;
}

std::uint32_t edge_table::add(const edge& made) {
  edges_.push_back(made);
  return static_cast<std::uint32_t>(edges_.size() - 1) | flag_;
}

std::uint32_t edge_table::add_target(std::uint64_t address) {
  targets_.push_back(address);
  return static_cast<std::uint32_t>(targets_.size() - 1) | flag_;
}

std::optional<edge_table::edge> edge_table::find(std::uint32_t number) const {
  if (number != 0 && number < edges_.size()) return edges_[number];
  number ^= shared_number;
  if (shared_ == nullptr || number >= shared_->edges_.size()) return std::nullopt;
  edge found = shared_->edges_[number];
  const std::optional<std::uint64_t> bias = bindings_->bias_of(found.from);
  if (!bias) return std::nullopt;
  found.from += *bias;
  if (!found.indirect) found.to += *bias;
  return found;
}

std::optional<std::uint64_t> edge_table::find_target(std::uint32_t number) const {
  if (number != 0 && number < targets_.size()) return targets_[number];
  number ^= shared_number;
  if (shared_ == nullptr || number >= shared_->targets_.size()) return std::nullopt;
  const std::uint64_t target = shared_->targets_[number];
  const std::optional<std::uint64_t> bias = bindings_->bias_of(target);
  return bias ? std::optional(target + *bias) : std::nullopt;
}

std::optional<branch> edge_table::find_branch(raw_record raw) const {
  const std::optional<edge> taken = find(raw.edge);
  if (!taken) return std::nullopt;
  const std::optional<std::uint64_t> target = taken->indirect ? find_target(raw.target) : taken->to;
  return target ? std::optional(branch{taken->from, *target, taken->kind}) : std::nullopt;
}

// Direct and indirect branches alternate unpredictably, so the loop does not branch on which it
// has: an indirect edge has no `to`, and a direct one takes target 0, which is 0.
[[gnu::flatten]] std::size_t edge_table::expand(std::span<const raw_record> raw,
                                                record* out) const {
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
    const std::optional<branch> found = find_branch(copy);
    *out++ = found ? record(*found) : gap{gap_reason::corrupted};
    gaps += found ? 0 : 1;
  }
  return gaps;
}

}  // namespace bts::translate
