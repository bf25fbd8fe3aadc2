// SPDX-License-Identifier: MIT
// The records of one chunk in memory: each distinct record once, and two bytes for each occurrence.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include <bts/record.hpp>

#include "records/direct_sink.hpp"

namespace bts::file {

using edge_id = std::uint16_t;
inline constexpr std::size_t max_edges = std::size_t{1} << 16;

// Leaves new elements unset: they are about to be written, and clearing them first would show.
template <typename T>
struct uninitialised_allocator : std::allocator<T> {
  template <typename U>
  struct rebind {
    using other = uninitialised_allocator<U>;
  };
  template <typename U>
  void construct(U* /*place*/) {}
  template <typename U>
  void construct(U* place, const U& value) {
    *place = value;
  }
};

template <typename T>
using scratch_vector = std::vector<T, uninitialised_allocator<T>>;

struct record_block {
  // Edge 0 is always record{}. The others are numbered in order of first appearance.
  std::vector<record> edges{record{}};
  scratch_vector<edge_id> ids;
};

class block_builder {
 public:
  block_builder();

  // Takes records until the block is full, and returns how many it took.
  std::size_t append(std::span<const record> records);
  // The same for some of the keys of `all`.
  std::size_t append(std::span<const std::uint64_t> keys, const keyed_records& all);
  // Empties the block, and keeps its memory.
  void clear();

  [[nodiscard]] const record_block& block() const { return block_; }
  [[nodiscard]] std::size_t memory() const;

 private:
  std::size_t append_known(std::span<const record> records, edge_id* out) const;
  std::size_t append_known(std::span<const std::uint64_t> keys, edge_id* out) const;
  void forget_keys();
  bool bring_home(const record& wanted);
  void resize_slots(unsigned bits);

  record_block block_;
  // A hash table of edges with linear probing; 0 marks a free slot. It is kept sparse, and the
  // edge that was last looked for sits in its home slot, so that the first probe nearly always
  // hits.
  std::vector<edge_id> slots_;
  unsigned slot_bits_ = 0;

  // The ids of the keys that were last seen, by their hashes.
  struct known_key {
    std::uint64_t key;
    edge_id id;
  };
  std::vector<known_key> known_keys_;
  unsigned key_bits_;
  std::uint64_t dictionary_ = 0;
};

}  // namespace bts::file
