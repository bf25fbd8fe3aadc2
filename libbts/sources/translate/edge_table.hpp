// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <span>
#include <vector>

#include <bts/record.hpp>

#include "sources/translate/layout.hpp"
#include "support/huge_pages.hpp"

namespace bts::translate {

class image_bindings;

// What the numbers in raw records stand for. They hold until the cache is flushed, and every
// buffer is expanded before that.
//
// The shared cache has a table of its own, whose numbers have `shared_number` set and whose
// addresses are those of images. A process's table answers for that one too.
class edge_table {
 public:
  static constexpr std::uint32_t shared_number = 1U << 31;

  struct edge {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    std::int32_t stack_change = 0;  // Of an indirect branch.
    branch_kind kind = branch_kind::unknown;
    bool indirect = false;
  };

  explicit edge_table(bool is_shared = false) : flag_(is_shared ? shared_number : 0) { clear(); }
  void clear();
  // No other table has had this one, nor this table before it was last cleared.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  void reserve(std::size_t edges) { edges_.reserve(edges); }
  void reserve_in_huge_pages(std::size_t edges) { bts::reserve_in_huge_pages(edges_, edges); }
  // Both must outlive this.
  void answer_for(const edge_table& shared, const image_bindings& bindings);

  std::uint32_t add(const edge& made);
  std::uint32_t add_target(std::uint64_t address);
  // With the program's addresses. Nothing if the process can't have logged this number.
  [[nodiscard]] std::optional<edge> find(std::uint32_t number) const;

  // `raw` may be anything: what the translated code can't have written becomes a gap. Returns
  // how many did.
  std::size_t expand(std::span<const raw_record> raw, record* out) const;

 private:
  [[nodiscard]] std::optional<std::uint64_t> find_target(std::uint32_t number) const;
  // Up to the first record that does not have both its ends in this table. Returns how many.
  template <bool IsShared>
  std::size_t expand_own(std::span<const raw_record> raw, record* out,
                         std::span<const std::uint64_t> biases) const;
  // For a branch from the process's own code to shared code, or back.
  [[nodiscard]] std::optional<branch> find_between(raw_record raw) const;

  std::uint32_t flag_;
  std::uint64_t generation_ = 0;
  // Number 0 of each is unused, so that zeroed memory is no valid record.
  std::vector<edge> edges_;
  std::vector<std::uint64_t> targets_;
  const edge_table* shared_ = nullptr;
  const image_bindings* bindings_ = nullptr;
};

}  // namespace bts::translate
