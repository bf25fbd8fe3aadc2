// SPDX-License-Identifier: MIT
// Running the program's code where it stands: one instruction at a time, or freely.
#pragma once

#include "sources/source.hpp"
#include "x86/instruction.hpp"

namespace bts {

// Runs one instruction of a thread where it stands, and says what it did.
class stepper {
 public:
  struct outcome {
    stop_owner owner = stop_owner::program;
    std::optional<record> made;  // A branch, or a gap.
    bool may_have_stored = false;
  };

  explicit stepper(traced_thread& thread) : thread_(thread) {}

  // Decodes the instruction at the program counter; null if there is no valid one.
  const instruction* fetch();
  // Runs what fetch() saw. A system call goes as far as its entry stop.
  result<void> step();
  // For every stop, whether or not step() led to it.
  result<outcome> stopped();

  [[nodiscard]] std::uint64_t steps() const { return steps_; }

 private:
  bool fetch_at(std::uint64_t address);
  [[nodiscard]] std::optional<record> explain(std::uint64_t pc) const;
  result<void> hide_trap_flag() const;

  traced_thread& thread_;
  instruction current_{};
  bool valid_ = false;
  bool in_flight_ = false;
  bool loaded_flags_ = false;
  registers before_{};
  std::uint64_t steps_ = 0;
};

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
