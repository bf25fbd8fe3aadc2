// SPDX-License-Identifier: MIT
#include "file/record_block.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "file/format.hpp"

namespace bts::file {
namespace {

constexpr unsigned min_slot_bits = 10;
constexpr unsigned max_slot_bits = 19;
constexpr std::size_t slots_per_edge = 32;

std::size_t home_slot(const record& edge, unsigned bits) {
  return ((edge.from() + std::rotl(edge.to(), 24)) * 0x9e3779b97f4a7c15) >> (64 - bits);
}

// One branch for the processor to predict, where operator== has three.
[[gnu::always_inline]] inline bool same(const record& a, const record& b) {
  static_assert(sizeof(record) == 24 && std::has_unique_object_representations_v<record>);
  std::uint64_t a_tag = 0;
  std::uint64_t b_tag = 0;
  std::memcpy(&a_tag, &bytes_of(a)[16], sizeof a_tag);
  std::memcpy(&b_tag, &bytes_of(b)[16], sizeof b_tag);
  return ((a.from() ^ b.from()) | (a.to() ^ b.to()) | (a_tag ^ b_tag)) == 0;
}

}  // namespace

block_builder::block_builder() {
  resize_slots(min_slot_bits);
}

std::size_t block_builder::append(std::span<const record> records) {
  const std::size_t held = block_.ids.size();
  records = records.first(std::min(records.size(), max_chunk_records - held));
  block_.ids.resize(held + records.size());
  std::size_t taken = 0;
  for (;;) {
    taken += append_known(records.subspan(taken), block_.ids.data() + held + taken);
    if (taken == records.size()) break;
    if (records[taken] == record{})
      block_.ids[held + taken++] = 0;
    else if (!bring_home(records[taken]))
      break;
  }
  block_.ids.resize(held + taken);
  return taken;
}

// The hot loop. No step depends on the one before, and none on where the program went.
std::size_t block_builder::append_known(std::span<const record> records, edge_id* out) const {
  const edge_id* const slots = slots_.data();
  const record* const edges = block_.edges.data();
  const unsigned bits = slot_bits_;
  std::size_t done = 0;
#pragma GCC unroll 4
  for (const record& next : records) {
    const edge_id id = slots[home_slot(next, bits)];
    if (!same(edges[id], next)) [[unlikely]]
      break;
    out[done++] = id;
  }
  return done;
}

// Puts the edge in its home slot, adding it if it is new. False if there is no room for it.
bool block_builder::bring_home(const record& wanted) {
  if (block_.edges.size() * slots_per_edge > slots_.size() && slot_bits_ < max_slot_bits)
    resize_slots(std::min(slot_bits_ + 2, max_slot_bits));
  const std::size_t home = home_slot(wanted, slot_bits_);
  std::size_t slot = home;
  while (slots_[slot] != 0 && !same(block_.edges[slots_[slot]], wanted))
    slot = (slot + 1) & (slots_.size() - 1);
  if (slots_[slot] == 0) {
    if (block_.edges.size() == max_edges) return false;
    slots_[slot] = static_cast<edge_id>(block_.edges.size());
    block_.edges.push_back(wanted);
  }
  // The displaced edge can still be found: no free slot lies between its home and its new place.
  std::swap(slots_[home], slots_[slot]);
  return true;
}

void block_builder::resize_slots(unsigned bits) {
  slot_bits_ = bits;
  slots_.assign(std::size_t{1} << bits, 0);
  for (std::size_t id = 1; id < block_.edges.size(); ++id) {
    std::size_t slot = home_slot(block_.edges[id], bits);
    while (slots_[slot] != 0) slot = (slot + 1) & (slots_.size() - 1);
    slots_[slot] = static_cast<edge_id>(id);
  }
}

void block_builder::clear() {
  block_.edges.resize(1);
  block_.ids.clear();
  resize_slots(slot_bits_);
}

std::size_t block_builder::memory() const {
  return block_.edges.capacity() * sizeof(record) +
         (block_.ids.capacity() + slots_.capacity()) * sizeof(edge_id);
}

}  // namespace bts::file
