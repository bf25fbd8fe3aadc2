// SPDX-License-Identifier: MIT
// Finds the loops in a stream of branches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

// A branch, or a loop over further steps. Only the library makes these, and may add fields.
struct folded_step {
  std::size_t size = sizeof(folded_step);
  resolved_branch taken;                                 // Of a loop: the first that was added.
  std::vector<std::unique_ptr<const folded_step>> body;  // Empty for a branch.
  std::uint64_t repeats = 1;
  std::uint64_t branches = 1;  // That it stands for, in all its runs.
};

// Replaces three or more runs of the same steps, up to 48 of them, with a loop, and does so three
// loops deep. It works in either direction of time, and in bounded memory.
class BTS_API loop_folder {
 public:
  // Receives the steps in the order of their branches. A step lasts until the call returns.
  using consumer = std::function<void(const folded_step&)>;

  explicit loop_folder(consumer emit);
  loop_folder(loop_folder&&) noexcept;
  loop_folder& operator=(loop_folder&&) noexcept;
  ~loop_folder();

  void add(const resolved_branch& taken);
  // Emits the steps that are held back in case they begin a loop. Call it at the end, and before
  // anything that a loop must not span.
  void flush();

 private:
  class BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
