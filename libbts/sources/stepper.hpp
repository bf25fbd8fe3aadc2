// SPDX-License-Identifier: MIT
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

}  // namespace bts
