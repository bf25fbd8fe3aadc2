// SPDX-License-Identifier: MIT
#pragma once

#include "sources/stepper.hpp"

namespace bts {

// recorder::run() and recorder::stopped() for a source under which the kernel does the recording:
// the thread runs its own code, with breakpoints planted in it.
class in_place_runner {
 public:
  explicit in_place_runner(traced_thread& thread) : thread_(thread), stepper_(thread) {}

  result<void> run(run_mode mode);
  result<stop_owner> stopped();
  [[nodiscard]] std::uint64_t steps() const { return stepper_.steps(); }

 private:
  result<void> step_past_breakpoint(std::uint64_t address);
  [[nodiscard]] bool hit_our_int3() const;

  traced_thread& thread_;
  stepper stepper_;
};

}  // namespace bts
