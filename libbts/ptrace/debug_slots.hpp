// SPDX-License-Identifier: MIT
#pragma once

#include "sources/traced_thread.hpp"

namespace bts::emulation {

// What the tracer has put in a thread's debug registers.
//
// A watchpoint fires in translated code as it does anywhere. A breakpoint does not, since that code
// is at another address: the thread has to leave it there, and run the instruction where it stands.
class debug_slots {
 public:
  explicit debug_slots(traced_thread& thread) : thread_(thread) {}

  // The tracer has written a debug register, or the thread has a new space.
  void note_changed() { is_current_ = false; }
  // Before the thread runs: makes its breakpoints those of its space.
  void update();
  [[nodiscard]] bool is_any_used() const { return is_any_used_; }
  // At the trap of a step that the tracer has not asked for. If a watchpoint has fired too, makes
  // the stop look as if only that had, and says so.
  bool show_only_watchpoint();

 private:
  [[nodiscard]] std::uint64_t read(std::uint64_t offset) const;

  traced_thread& thread_;
  bool is_current_ = false;
  bool is_any_used_ = false;
};

}  // namespace bts::emulation
