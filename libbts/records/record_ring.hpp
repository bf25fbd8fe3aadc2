// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include <bts/history.hpp>

namespace bts {

// The newest records of a thread, in the tracer's own memory. It takes memory only as it fills.
class record_ring final : public record_store {
 public:
  explicit record_ring(std::uint64_t capacity);

  void append(std::span<const record> oldest_first);
  // Counts records that were overwritten before anyone saw them. Drops all that is held.
  void skip(std::uint64_t count);

  [[nodiscard]] std::uint64_t capacity() const { return capacity_; }
  sequence_range held() override;
  void read(sequence_number first, std::span<record> out) override;

 private:
  void grow_to(std::uint64_t slots);

  std::uint64_t capacity_;
  std::vector<record> slots_;  // Record `n` is in slot (n - origin_) % capacity_.
  sequence_number origin_ = 0;
  sequence_number total_ = 0;
};

}  // namespace bts
