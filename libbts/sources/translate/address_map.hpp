// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <deque>
#include <unordered_map>

#include "support/address_range.hpp"

namespace bts::translate {

// A map from code addresses. The translator asks about every instruction that it decodes, nearly
// always in vain and next to the last one, so a bitmap for each page answers most questions.
// References stay valid until clear().
template <typename Value>
class address_map {
 public:
  [[nodiscard]] Value* find(std::uint64_t address) {
    const line& near = line_of(address);
    if (!(near.present >> address % line_bytes & 1)) return nullptr;
    node* candidate = near.first;
    while (candidate->position != address % line_bytes) candidate = candidate->next;
    return &candidate->value;
  }

  Value& operator[](std::uint64_t address) {
    if (Value* found = find(address)) return *found;
    line& near = line_of(address);
    near.present |= std::uint64_t{1} << address % line_bytes;
    near.first =
        &nodes_.emplace_back(node{near.first, {}, static_cast<std::uint8_t>(address % line_bytes)});
    return near.first->value;
  }

  // Roughly.
  [[nodiscard]] std::size_t bytes_used() const {
    return nodes_.size() * sizeof(node) + pages_.size() * sizeof(page);
  }

  void clear() {
    pages_.clear();
    nodes_.clear();
    last_page_ = nullptr;
  }

 private:
  static constexpr std::uint64_t line_bytes = 64;

  struct node {
    node* next;
    Value value;
    std::uint8_t position;
  };
  struct line {
    std::uint64_t present = 0;
    node* first = nullptr;
  };
  using page = std::array<line, page_size / line_bytes>;

  line& line_of(std::uint64_t address) {
    if (last_page_ == nullptr || last_start_ != page_floor(address)) {
      last_start_ = page_floor(address);
      last_page_ = &pages_[last_start_ / page_size];
    }
    return (*last_page_)[address % page_size / line_bytes];
  }

  std::unordered_map<std::uint64_t, page> pages_;
  std::deque<node> nodes_;
  page* last_page_ = nullptr;
  std::uint64_t last_start_ = 0;
};

}  // namespace bts::translate
