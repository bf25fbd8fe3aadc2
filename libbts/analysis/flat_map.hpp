// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

namespace bts {

inline std::uint64_t mix_words(std::uint64_t a, std::uint64_t b, std::uint64_t c = 0) {
  const std::uint64_t sum =
      a * 0x9e3779b97f4a7c15 + b * 0xc2b2ae3d27d4eb4f + c * 0x165667b19e3779f9;
  return sum ^ sum >> 32;
}

inline std::uint64_t word_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

// A hash table that only grows, where a look-up costs one cache miss and an entry no allocation.
// Keys have hash() and ==. Adding an entry moves the others.
template <typename Key, typename Value>
class flat_map {
 public:
  // The entry's value, and whether it is new.
  std::pair<Value&, bool> find_or_add(const Key& key) {
    entry& slot = probe(key);
    if (slot.used) [[likely]]
      return {slot.value, false};
    return {add(key), true};
  }

  template <typename Visitor>
  void for_each_value(Visitor visit) {
    for (entry& slot : entries_)
      if (slot.used) visit(slot.value);
  }

 private:
  struct entry {
    Key key{};
    Value value{};
    bool used = false;
  };

  entry& probe(const Key& key) {
    for (std::uint64_t index = key.hash();; ++index) {
      entry& slot = entries_[index & mask_];
      if (slot.key == key || !slot.used) return slot;
    }
  }

  [[gnu::noinline]] Value& add(const Key& key) {
    // A collision is a mispredicted branch, so tables stay sparse while that costs little memory.
    constexpr std::size_t small_table = 1 << 14;
    if (++size_ * (entries_.size() < small_table ? 8 : 2) > entries_.size()) {
      std::vector<entry> old(entries_.size() * 2);
      old.swap(entries_);
      mask_ = entries_.size() - 1;
      for (const entry& moved : old)
        if (moved.used) probe(moved.key) = moved;
    }
    return (probe(key) = {.key = key, .used = true}).value;
  }

  std::size_t mask_ = 255;
  std::vector<entry> entries_ = std::vector<entry>(mask_ + 1);
  std::size_t size_ = 0;
};

}  // namespace bts
