// SPDX-License-Identifier: MIT
#pragma once

#include <optional>

#include <bts/session.hpp>

#include "sources/source.hpp"

namespace bts {

class thread_state;

// What came of a wait status: a stop for the caller, or nothing if the thread is running again.
using handled = result<std::optional<stop>>;

// What the caller has asked of one thread, and how a stopped thread gets going again accordingly.
class run_control {
 public:
  explicit run_control(thread_state& thread) : thread_(thread) {}

  // The caller's requests.
  result<void> resume(run_mode mode, int signal);
  result<void> interrupt();
  [[nodiscard]] bool is_interrupt_wanted() const { return interrupt_wanted_; }
  // The signal of the stop that the thread is paused at; 0 if there is none, or it was dropped.
  [[nodiscard]] int reported_signal() const { return reported_signal_; }
  void drop_signal() { reported_signal_ = 0; }

  // The ways in which serving a stop can end. All need the thread held.
  stop pause(stop_reason reason, int signal = 0);
  // After a stop that is nothing to the caller in itself.
  handled proceed();
  // After one instruction, or the entry of a signal handler.
  handled finish_step();
  // At a signal stop. Unless the source can do without, the next stop comes before the first
  // instruction of the handler.
  result<void> deliver(int signal);

  // A group stop was passed over, to let a fault through first. The thread is to meet it again.
  void owe_group_stop() { owes_group_stop_ = true; }

  // A reported breakpoint does not stop the thread again until its instruction has run, or it is
  // otherwise forgotten.
  void forget_breakpoint_at(std::uint64_t address);
  void note_instruction_ran() { forget_breakpoint_at(ran_from_); }
  // exec has cleared the breakpoints and the debug registers.
  void note_new_program();

  // At a signal stop: the address of the watchpoint that raised it, if one did.
  [[nodiscard]] result<std::optional<std::uint64_t>> fired_watchpoint() const;
  void unload_watchpoints();

 private:
  // A recursive call meets the same breakpoint, but with another stack pointer.
  struct frame_position {
    std::uint64_t pc = 0;
    std::uint64_t stack_pointer = 0;

    friend bool operator==(const frame_position&, const frame_position&) = default;
  };

  [[nodiscard]] frame_position here() const;
  [[nodiscard]] bool has_breakpoint_here() const;
  [[nodiscard]] bool must_report_breakpoint() const;
  // Does what a tripwire is there for. Returns why the caller is to see a stop, if it is.
  std::optional<stop_reason> meet_breakpoint();
  result<void> go();
  result<void> bounce(int signal = 0);

  thread_state& thread_;
  run_mode mode_ = run_mode::freely;
  bool interrupt_wanted_ = false;
  bool owes_group_stop_ = false;
  int reported_signal_ = 0;
  frame_position reported_breakpoint_;
  std::uint64_t ran_from_ = 0;
  watchpoint_set loaded_watchpoints_;
};

}  // namespace bts
