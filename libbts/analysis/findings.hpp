// SPDX-License-Identifier: MIT
// The inside of a diagnosis, and the parts of the work that fill it in.
#pragma once

#include <algorithm>
#include <forward_list>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <bts/diagnosis.hpp>

namespace bts {

// A diagnosis looks no further back than this, so that its time does not grow with the trace.
inline constexpr std::uint64_t diagnosis_horizon = 1 << 20;

// Innermost first.
using frame_list = std::vector<backtrace_frame>;

// A frame that the history knows, which is running or waiting at `at`.
inline backtrace_frame frame_from_history(const call_frame& frame, const place* at) {
  return {.at = at,
          .origin = frame.origin,
          .signal = frame.signal,
          .is_in_history = true,
          .entry = frame.entry,
          .since = frame.since,
          .is_stub = frame.is_stub};
}
using frame_span = std::span<const backtrace_frame>;

struct earlier_trace {
  earlier_trace(std::unique_ptr<trace> then, const resolver& later)
      : source(std::move(then)), code(*source, later) {}

  std::unique_ptr<trace> source;
  resolver code;
};

struct diagnosis::findings {
  findings(resolver& whole_run, thread_id id);

  // Fills in the thread, unless the clue names one.
  void add(clue found);
  // Adds the innermost place of the program's own on `stack`, if there is one.
  void add_own_place(clue_role role, frame_span stack);
  void take_stack(const backtrace& stack);
  // Takes the stack and the steps from `then`, which `code` resolves from here on.
  void go_back_to(std::unique_ptr<trace> then);
  // Lets the steps end just before record `sequence`.
  void end_steps_at(sequence_number sequence);

  resolver* code;
  thread_info thread;
  const thread_ended* end;
  // The trace as of each earlier moment that the diagnosis went back to, the last first.
  std::forward_list<earlier_trace> earlier;

  cause_kind kind = cause_kind::none;
  int signal = 0;
  std::optional<std::uint64_t> address;
  address_state state_of_address = address_state::unknown;
  bool has_handler_returned = false;
  std::vector<clue> clues;
  frame_list machinery;
  frame_list frames;
  bool is_stack_complete = false;
  timeline steps;

  // What the public functions hand out. Pointers let the structures grow.
  std::vector<const clue*> clue_pointers;
  std::vector<const backtrace_frame*> frame_pointers;
};

// In diagnosis.cpp.

// Null if the thread has not ended.
const thread_ended* find_end(const trace& source, thread_id thread);
// The event of the signal that killed the process in this thread; null if there is none.
const event* find_fatal_signal(const trace& source, thread_id thread);

// The stack just before record `sequence` by the history alone, which is cheap and so serves for
// side issues. The innermost frame is at `pc`, or else where the last branch led.
frame_list recent_frames(resolver& code, thread_id thread, sequence_number sequence,
                         const place* pc = nullptr);
frame_list frames_of(call_stack stack, const place& pc);
// A clue for the innermost place of the program's own. It has no place if there is none.
clue find_own_place(resolver& code, clue_role role, frame_span stack);

// In fault_diagnosis.cpp.

bool is_fault(const signal_delivered& signal);
// Finds the kind of a fault that struck after the steps, and what led to it.
void explain_fault(diagnosis::findings& found, const signal_delivered& fault);
// Adds who had called the first of `stack`.
void add_expected_caller(diagnosis::findings& found, clue_role role, frame_span stack);
// Adds a recent return that went astray, and the stack that it left behind.
void explain_stray_return(diagnosis::findings& found);

// In exit_diagnosis.cpp.

// For a thread whose steps end where it called exit: adds the return from main, the last exception
// and the failed system calls. But if the runtime has turned a panic into the exit, it goes back to
// the stack and the steps of that, and returns true.
bool explain_exit(diagnosis::findings& found);

// For an exception that ended the program only after it had left the function that threw it.
void add_earlier_throw(diagnosis::findings& found);

// In run_diagnosis.cpp.

// The newest record of `records` that enters a function for which `is_wanted` holds.
std::optional<sequence_number> find_last_entry(resolver& code, thread_id thread,
                                               const history& records,
                                               const std::function<bool(const place&)>& is_wanted);

}  // namespace bts
