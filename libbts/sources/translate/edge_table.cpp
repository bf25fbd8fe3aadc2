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

std::optional<branch> edge_table::find_between(raw_record raw) const {
  const std::optional<edge> taken = find(raw.edge);
  if (!taken) return std::nullopt;
  const std::optional<std::uint64_t> target = taken->indirect ? find_target(raw.target) : taken->to;
  return target ? std::optional(branch{taken->from, *target, taken->kind}) : std::nullopt;
}

// Direct and indirect branches alternate unpredictably, so this does not branch on which it has: an
// indirect edge has no `to`, and a direct one takes target 0, which is 0.
bool edge_table::find_within(raw_record raw, branch& found) const {
  const std::uint32_t number = raw.edge ^ flag_;
  if (number - std::size_t{1} >= edges_.size() - 1) return false;
  const edge& taken = edges_[number];
  const std::uint32_t indirect = taken.indirect;
  const std::uint32_t target = (raw.target ^ flag_) & -indirect;
  if (target - indirect >= targets_.size() - indirect) return false;
  found = {taken.from, taken.to | targets_[target], taken.kind};
  return true;
}

bool edge_table::find_within_shared(raw_record raw, branch& found) const {
  if (shared_ == nullptr || !shared_->find_within(raw, found)) return false;
  const std::optional<std::uint64_t> from_bias = bindings_->bias_of(found.from);
  const std::optional<std::uint64_t> to_bias = bindings_->bias_of(found.to);
  if (!from_bias || !to_bias) return false;
  found.from += *from_bias;
  found.to += *to_bias;
  return true;
}

[[gnu::flatten]] std::size_t edge_table::expand(std::span<const raw_record> raw,
                                                record* __restrict out) const {
  std::size_t gaps = 0;
  for (const raw_record& written : raw) {
    raw_record copy;
    __atomic_load(&written, &copy, __ATOMIC_RELAXED);
    if (branch found; find_within(copy, found) || find_within_shared(copy, found)) [[likely]] {
      *out++ = found;
    } else if (const std::optional<branch> between = find_between(copy)) {
      *out++ = *between;
    } else {
      *out++ = gap{gap_reason::corrupted};
      ++gaps;
    }
  }
  return gaps;
}

}  // namespace bts::translate
