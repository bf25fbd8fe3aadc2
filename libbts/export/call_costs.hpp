// SPDX-License-Identifier: MIT
// What each call cost, with all that it called in turn.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>
#include <vector>

#include <bts/call_stack.hpp>
#include <bts/counts.hpp>

namespace bts::exporting {

struct cost {
  std::uint64_t instructions = 0;
  std::uint64_t branches = 0;
};

struct call_total {
  const place* site = nullptr;
  const place* entry = nullptr;
  std::uint64_t calls = 0;
  cost inclusive;
};

// A straight line that ends at an event and not at a branch is charged to no call.
class call_costs final : public call_observer {
 public:
  // Call for the parts of every range, before the walk.
  void note_length(const range_count& range, std::size_t instructions);

  void on_enter(call_stack stack, sequence_number now, bool resumed) override;
  void on_leave(call_stack stack, sequence_number now, frame_end why) override;
  void on_branch(call_stack stack, const resolved_branch& taken) override;

  // In order of first appearance.
  [[nodiscard]] const std::vector<call_total>& totals() const { return totals_; }

 private:
  using place_pair = std::pair<const place*, const place*>;
  struct pair_hash {
    std::size_t operator()(const place_pair& key) const noexcept;
  };
  struct line_length {
    const range_count* range = nullptr;
    std::uint64_t instructions = 0;
  };
  struct open_call {
    std::size_t total;  // no_caller for an outermost frame.
    cost at_entry;
  };
  static constexpr std::size_t no_caller = ~std::size_t{0};

  std::unordered_map<place_pair, line_length, pair_hash> lengths_;
  std::unordered_map<place_pair, std::size_t, pair_hash> total_by_call_;
  std::vector<call_total> totals_;
  std::vector<open_call> open_;
  const place* line_start_ = nullptr;
  cost spent_;
};

}  // namespace bts::exporting
