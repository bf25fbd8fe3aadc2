// SPDX-License-Identifier: MIT
#include <utility>

#include <bts/timeline.hpp>

namespace bts {

timeline::timeline(const trace& source, thread_id thread)
    : timeline(source.records(thread), source.events(thread)) {}

timeline::timeline(history records, std::span<const event> events)
    : records_(std::move(records)), events_(events) {}

timeline timeline::slice(sequence_range wanted) const {
  history part = records_.slice(wanted);
  const sequence_range kept = part.range();
  const auto first = std::ranges::lower_bound(events_, kept.oldest, {}, &event::sequence);
  const auto last = std::ranges::upper_bound(events_, kept.total, {}, &event::sequence);
  return {std::move(part), {first, last}};
}

timeline timeline::before(const event& happened) const {
  return {records_.slice({0, happened.sequence}), events_.first(&happened - events_.data())};
}

timeline timeline::after(const event& happened) const {
  return {records_.slice({happened.sequence, range().total}),
          events_.subspan(&happened - events_.data() + 1)};
}

timeline::iterator timeline::lower_bound(sequence_number sequence) const& {
  const auto next = std::ranges::lower_bound(events_, sequence, {}, &event::sequence);
  return {this, std::clamp(sequence, range().oldest, range().total),
          static_cast<std::size_t>(next - events_.begin())};
}

timeline::iterator timeline::find(const event& happened) const& {
  return {this, std::clamp(happened.sequence, range().oldest, range().total),
          static_cast<std::size_t>(&happened - events_.data())};
}

}  // namespace bts
