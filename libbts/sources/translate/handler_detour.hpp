// SPDX-License-Identifier: MIT
#pragma once

#include <array>

#include "sources/traced_thread.hpp"
#include "x86/instruction.hpp"

namespace bts::translate {

// Has the kernel enter a process's busiest signal handlers by way of signal_gate::enter_handler.
//
// A handler that the kernel enters directly would run natively, so the thread has to be stopped
// there. Once a signal has come often, its action is therefore given the routine's address in place
// of the handler's. The program must never see that address, nor pass it on to a child. So the
// detour ends before any call that could, and before any thread runs out of our sight.
class handler_detour {
 public:
  explicit handler_detour(std::uint64_t routine) : routine_(routine) {}

  [[nodiscard]] bool is_active() const { return diverted_ != 0; }
  // The program's handler, or 0 if the signal takes no detour.
  [[nodiscard]] std::uint64_t handler_of(int signal) const;
  // Moves a stopped thread that the kernel has just sent to the routine on to its handler.
  void skip(tracee& thread) const;

  // Counts a delivery. True if it is time to call begin().
  bool is_due_after(int signal);
  // These two inject system calls, and halt the other threads if they have anything to do.
  void begin(traced_thread& thread, int signal);
  void end(traced_thread& thread);

  // Before a system call that is made natively. If it is one that could see the detour, ends that,
  // and returns true: no other begins until call_is_over().
  bool make_way_for(traced_thread& thread, const system_call& call);
  void call_is_over() { --calls_under_way_; }

 private:
  static constexpr int signal_count = 64;

  std::uint64_t routine_;
  signal_set diverted_ = 0;
  std::array<std::uint64_t, signal_count + 1> handlers_{};
  std::array<std::uint32_t, signal_count + 1> deliveries_{};
  // It doubles whenever a detour ends, so that beginning and ending never cost more than they save.
  std::uint32_t deliveries_wanted_ = 16;
  unsigned calls_under_way_ = 0;
  bool shares_handlers_ = false;  // With a thread or process that we may not be tracing.
};

// What one thread has pending with its process's handler_detour.
class detour_client {
 public:
  // At a signal stop, where no system call can be injected. The detour begins at the next run.
  void note_delivery(handler_detour& detour, int signal);
  void begin_if_due(handler_detour& detour, traced_thread& thread);

  // Before the thread runs `next` natively, and before whatever it runs after that.
  void before_stepping(handler_detour& detour, traced_thread& thread, const instruction& next);
  void call_is_over();

 private:
  int due_signal_ = 0;
  handler_detour* held_up_ = nullptr;
};

}  // namespace bts::translate
