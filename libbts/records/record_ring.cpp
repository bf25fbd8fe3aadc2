// SPDX-License-Identifier: MIT
#include "records/record_ring.hpp"

#include <algorithm>

namespace bts {

record_ring::record_ring(std::uint64_t capacity) : capacity_(capacity) {
  constexpr std::uint64_t first_slots = 128;
  slots_.resize(std::min(capacity, first_slots));
}

// Without the memory the ring stays as small as it is, so that the trace so far can still be saved.
void record_ring::grow_to(std::uint64_t slots) {
  // Growing by halves would copy a short run's records several times over.
  constexpr std::uint64_t growth = 8;
  try {
    if (slots > slots_.capacity())
      slots_.reserve(std::min(capacity_, std::max(slots, growth * slots_.capacity())));
    slots_.resize(slots);
  } catch (const std::bad_alloc&) {
    capacity_ = slots_.size();
  }
}

void record_ring::append(std::span<const record> oldest_first) {
  const std::uint64_t needed = std::min(total_ - origin_ + oldest_first.size(), capacity_);
  if (needed > slots_.size()) grow_to(needed);
  while (!oldest_first.empty()) {
    const std::uint64_t slot = (total_ - origin_) % capacity_;
    const std::uint64_t count = std::min<std::uint64_t>(oldest_first.size(), capacity_ - slot);
    std::copy_n(oldest_first.begin(), count, &slots_[slot]);
    total_ += count;
    oldest_first = oldest_first.subspan(count);
  }
}

void record_ring::skip(std::uint64_t count) {
  if (count == 0) return;
  total_ += count;
  origin_ = total_;
}

sequence_range record_ring::held() {
  return {total_ - std::min(total_ - origin_, capacity_), total_};
}

void record_ring::read(sequence_number first, std::span<record> out) {
  const sequence_range range = held();
  while (!out.empty()) {
    std::uint64_t count = 1;
    if (first < range.oldest || first >= range.total) {
      out.front() = gap{gap_reason::overwritten};
    } else {
      const std::uint64_t slot = (first - origin_) % capacity_;
      count = std::min({std::uint64_t{out.size()}, capacity_ - slot, range.total - first});
      std::copy_n(&slots_[slot], count, out.begin());
    }
    first += count;
    out = out.subspan(count);
  }
}

}  // namespace bts
