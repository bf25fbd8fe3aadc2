// SPDX-License-Identifier: MIT
#include "sources/translate/edge_table.hpp"

#include <algorithm>
#include <atomic>

#include "sources/translate/image_bindings.hpp"

namespace bts::translate {

void edge_table::clear() {
  static std::atomic<std::uint64_t> generations = 0;
  generation_ = ++generations;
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

// The hot loop of `--all`, so all that it needs is in local variables. Direct and indirect branches
// alternate unpredictably, and it does not branch on which it has: an indirect edge has no `to`,
// and a direct one takes target 0, which is 0.
template <bool IsShared>
std::size_t edge_table::expand_own(std::span<const raw_record> raw, record* out,
                                   std::span<const std::uint64_t> biases) const {
  constexpr std::uint32_t flag = IsShared ? shared_number : 0;
  const edge* const edges = edges_.data();
  const std::uint64_t* const targets = targets_.data();
  const auto edge_count = static_cast<std::uint32_t>(edges_.size() - 1);
  const auto target_count = static_cast<std::uint32_t>(targets_.size());
  std::size_t done = 0;
  for (; done < raw.size(); ++done) {
    raw_record copy;
    __atomic_load(&raw[done], &copy, __ATOMIC_RELAXED);
    const std::uint32_t number = copy.edge ^ flag;
    if (number - 1 >= edge_count) [[unlikely]]
      break;
    const edge& taken = edges[number];
    const std::uint32_t indirect = taken.indirect;
    const std::uint32_t target = (copy.target ^ flag) & -indirect;
    if (target - indirect >= target_count - indirect) [[unlikely]]
      break;
    std::uint64_t from = taken.from;
    std::uint64_t to = taken.to | targets[target];
    if constexpr (IsShared) {
      const std::uint64_t from_image = from >> shared_image::number_shift;
      const std::uint64_t to_image = to >> shared_image::number_shift;
      if (std::max(from_image, to_image) >= biases.size() ||
          ((biases[from_image] | biases[to_image]) & image_bindings::no_bias) != 0) [[unlikely]]
        break;
      from += biases[from_image];
      to += biases[to_image];
    }
    out[done] = branch{from, to, taken.kind};
  }
  return done;
}

std::size_t edge_table::expand(std::span<const raw_record> raw, record* out) const {
  std::size_t gaps = 0;
  for (std::size_t done = 0; done < raw.size();) {
    const std::size_t before = done;
    done += expand_own<false>(raw.subspan(done), out + done, {});
    if (shared_ != nullptr)
      done += shared_->expand_own<true>(raw.subspan(done), out + done, bindings_->biases());
    if (done != before) continue;
    const std::optional<branch> between = find_between(raw[done]);
    out[done++] = between ? record(*between) : gap{gap_reason::corrupted};
    gaps += between ? 0 : 1;
  }
  return gaps;
}

}  // namespace bts::translate
