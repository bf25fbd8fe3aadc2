// SPDX-License-Identifier: MIT
#include "records/record_ring.hpp"

#include <algorithm>

namespace bts {
namespace {

constexpr std::uint64_t small_history = 256;
constexpr std::uint64_t usual_history = 65536;

}  // namespace

void record_ring::append(std::span<const record> oldest_first) {
  while (!oldest_first.empty()) {
    const std::uint64_t slot = (total_ - origin_) % capacity_;
    const std::uint64_t count = std::min<std::uint64_t>(oldest_first.size(), capacity_ - slot);
    // Growing by halves would copy a short run's records several times over.
    if (slot + count > small_history) slots_.reserve(std::min(capacity_, usual_history));
    if (slots_.size() < slot + count) slots_.resize(slot + count);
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
