// SPDX-License-Identifier: MIT
// Call stacks rebuilt from the branches alone. docs/views.md states the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

enum class frame_origin : std::uint8_t {
  call,
  tail_call,  // It sits above the frame that jumped to it, and they return together.
  signal,     // A handler, above the frame that it interrupted.
  inferred,   // It was running when the history began or took up again, or it began a stack.
};

struct call_frame {
  const place* entry = nullptr;      // Where it was entered or, if inferred, first seen.
  const place* call_site = nullptr;  // In the frame below; null if inferred.
  frame_origin origin = frame_origin::call;
  int signal = 0;
  sequence_number since = 0;
  bool is_stub = false;  // As place::is_stub(), which can't tell a lazy binder that has no name.
};

// Outermost first.
using call_stack = std::span<const call_frame>;

enum class frame_end : std::uint8_t {
  returned,
  unwound,    // By longjmp or an exception.
  suspended,  // The thread switched to another stack. The frame may be entered again.
  lost,       // At a gap or an exec.
  still_open  // The history ends.
};

// Frames nest strictly: each that is entered is left, the innermost first. In both calls the frame
// is the last of `stack`.
class BTS_API call_observer {
 public:
  virtual ~call_observer();
  // `resumed` is set if the frame had been suspended.
  virtual void on_enter(call_stack /*stack*/, sequence_number /*now*/, bool /*resumed*/) {}
  virtual void on_leave(call_stack /*stack*/, sequence_number /*now*/, frame_end /*why*/) {}
  // Comes before the frames that the branch enters or leaves. `stack` is never empty.
  virtual void on_branch(call_stack /*stack*/, const resolved_branch& /*taken*/) {}
};

// Replays a thread, oldest record first. Callers that only later returns reveal are on the stack
// from the start.
BTS_API void walk_calls(resolver& code, thread_id thread, call_observer& observer);
// The same, as if the thread had only the records of `range`, and the events among and around them.
BTS_API void walk_calls(resolver& code, thread_id thread, sequence_range range,
                        call_observer& observer);

// A return that went somewhere other than to its caller.
struct stray_return {
  resolved_branch taken;
  std::vector<call_frame> stack;  // Just before it.
};

struct stack_snapshot {
  std::vector<call_frame> frames;  // Outermost first.
  // The newest that no longjmp, exception or switch to a known stack explains.
  std::optional<stray_return> last_stray_return;
};

// The stack after the records of `range` and the events among and right after them.
BTS_API stack_snapshot stack_after(resolver& code, thread_id thread, sequence_range range);

}  // namespace bts
