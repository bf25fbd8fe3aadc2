// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include <bts/record.hpp>

#include "sources/translate/layout.hpp"

namespace bts::translate {

// What the numbers in raw records stand for. They hold until the cache is flushed, and every
// buffer is expanded before that.
class edge_table {
 public:
  struct edge {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    std::int32_t stack_change = 0;  // Of an indirect branch.
    branch_kind kind = branch_kind::unknown;
    bool indirect = false;
  };

  edge_table() { clear(); }
  void clear();

  std::uint32_t add(const edge& made);
  std::uint32_t add_target(std::uint64_t address);
  // Null unless it is the number of an indirect branch.
  [[nodiscard]] const edge* find_indirect(std::uint32_t number) const;

  // `raw` may be anything: what the translated code can't have written becomes a gap. Returns
  // how many did.
  std::size_t expand(std::span<const raw_record> raw, record* out) const;

 private:
  // Number 0 of each is unused, so that zeroed memory is no valid record.
  std::vector<edge> edges_;
  std::vector<std::uint64_t> targets_;
};

}  // namespace bts::translate
