// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace bts {

inline constexpr std::uint64_t page_size = 4096;

constexpr std::uint64_t page_floor(std::uint64_t address) {
  return address & ~(page_size - 1);
}

constexpr std::uint64_t page_ceiling(std::uint64_t address) {
  return page_floor(address + page_size - 1);
}

// An offset into a file that is mapped. Addresses of the program are plain integers, as in the
// public headers; this, and translate::offset for the code cache, are types of their own so that
// neither can be taken for one.
enum class file_position : std::uint64_t {};

constexpr std::uint64_t bytes_before(file_position at) {
  return static_cast<std::uint64_t>(at);
}

// [start, end).
struct address_range {
  std::uint64_t start = 0;
  std::uint64_t end = 0;

  [[nodiscard]] bool empty() const { return end <= start; }
  [[nodiscard]] std::uint64_t size() const { return end - start; }
  [[nodiscard]] bool contains(std::uint64_t address) const {
    return address >= start && address < end;
  }
  [[nodiscard]] bool overlaps(const address_range& other) const {
    return !empty() && !other.empty() && start < other.end && other.start < end;
  }
};

inline constexpr address_range all_addresses{0, UINT64_MAX};

}  // namespace bts
