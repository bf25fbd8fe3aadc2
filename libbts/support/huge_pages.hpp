// SPDX-License-Identifier: MIT
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <vector>

#include "support/address_range.hpp"

namespace bts {

// For a table that may fill megabytes quickly: a fault for each small page would cost more than
// filling it. Only what is used takes memory, in steps of 2 MiB.
template <typename Entry>
void reserve_in_huge_pages(std::vector<Entry>& table, std::size_t entries) {
  table.reserve(entries);
  const auto start = reinterpret_cast<std::uint64_t>(table.data());
  madvise(reinterpret_cast<void*>(page_floor(start)), entries * sizeof(Entry), MADV_HUGEPAGE);
}

}  // namespace bts
