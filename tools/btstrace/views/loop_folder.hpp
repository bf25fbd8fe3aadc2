// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include <bts/resolver.hpp>

namespace bts::tool {

// A branch, or a loop over further steps.
struct folded_step {
  resolved_branch taken;  // Of a loop: the first branch that was fed.
  std::vector<folded_step> body;
  std::uint64_t repeats = 1;

  [[nodiscard]] std::uint64_t branches() const;
  // Whether they did the same, whenever that was.
  [[nodiscard]] bool repeats_step(const folded_step& other) const;
};

// Replaces three or more runs of the same steps with a loop. It works in either direction of time,
// and a chain of folders folds nested loops.
class loop_folder {
 public:
  using consumer = std::function<void(folded_step)>;
  explicit loop_folder(consumer emit) : emit_(std::move(emit)) {}

  void add(folded_step step);
  // Gives up all that it holds back.
  void flush();

 private:
  [[nodiscard]] bool ends_in_loop(std::size_t period) const;
  void start_loop(std::size_t period);
  void end_loop();
  void emit_oldest();

  consumer emit_;
  std::deque<folded_step> held_;  // In a loop: the run that is under way.
  folded_step loop_;              // Without a body outside a loop.
};

}  // namespace bts::tool
