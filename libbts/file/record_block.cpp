// SPDX-License-Identifier: MIT
#include "file/record_block.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "file/format.hpp"

namespace bts::file {
namespace {

constexpr unsigned min_slot_bits = 10;
constexpr unsigned max_slot_bits = 19;
constexpr std::size_t slots_per_edge = 32;

std::size_t home_slot(const record& edge, unsigned bits) {
  return ((edge.from() + std::rotl(edge.to(), 24)) * 0x9e3779b97f4a7c15) >> (64 - bits);
}

constexpr unsigned min_key_bits = 14;
constexpr unsigned max_key_bits = 18;
constexpr std::size_t key_slots_per_edge = 16;

std::size_t slot_of_key(std::uint64_t key, unsigned bits) {
  return (key * 0x9e3779b97f4a7c15) >> (64 - bits);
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

block_builder::block_builder() : key_bits_(min_key_bits) {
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

std::size_t block_builder::append(std::span<const std::uint64_t> keys, const keyed_records& all) {
  if (std::exchange(dictionary_, all.dictionary) != all.dictionary || known_keys_.empty())
    forget_keys();
  // The ids are lengthened a little at a time, since a new key cuts them back.
  constexpr std::size_t stride = 256;
  for (std::size_t taken = 0;;) {
    const std::size_t held = block_.ids.size();
    const auto next =
        keys.subspan(taken, std::min({keys.size() - taken, max_chunk_records - held, stride}));
    if (next.empty()) return taken;
    block_.ids.resize(held + next.size());
    const std::size_t known = append_known(next, block_.ids.data() + held);
    block_.ids.resize(held + known);
    taken += known;
    if (known == next.size()) continue;
    // Each occurrence is asked about only once, so there must be room for the answer.
    if (block_.edges.size() == max_edges) return taken;
    const std::uint64_t key = keys[taken++];
    const record made = all.meaning(key);
    append({&made, 1});
    if (block_.edges.size() * key_slots_per_edge > known_keys_.size() && key_bits_ < max_key_bits) {
      key_bits_ += 2;
      forget_keys();
    }
    if (made.is_branch()) known_keys_[slot_of_key(key, key_bits_)] = {key, block_.ids.back()};
  }
}

std::size_t block_builder::append_known(std::span<const std::uint64_t> keys, edge_id* out) const {
  const known_key* const slots = known_keys_.data();
  const unsigned bits = key_bits_;
  std::size_t done = 0;
#pragma GCC unroll 4
  for (const std::uint64_t key : keys) {
    const known_key& known = slots[slot_of_key(key, bits)];
    if (known.key != key) [[unlikely]]
      break;
    out[done++] = known.id;
  }
  return done;
}

// A slot is free if it holds a key that belongs in another.
void block_builder::forget_keys() {
  known_keys_.assign(std::size_t{1} << key_bits_, {});
  known_keys_[slot_of_key(0, key_bits_)].key = 1;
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
  known_keys_.clear();
  resize_slots(slot_bits_);
}

std::size_t block_builder::memory() const {
  return block_.edges.capacity() * sizeof(record) + known_keys_.capacity() * sizeof(known_key) +
         (block_.ids.capacity() + slots_.capacity()) * sizeof(edge_id);
}

}  // namespace bts::file
