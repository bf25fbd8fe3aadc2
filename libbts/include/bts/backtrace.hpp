// SPDX-License-Identifier: MIT
// A thread's whole stack: unwound from its saved_stack as a debugger would, and joined with the
// frames of its history, which add tail calls and survive a smashed stack. See docs/evidence.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <bts/call_stack.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

// Only the library makes these, and later versions may add fields at the end.
struct backtrace_frame {
  // Where the function is; never null. That is the program counter in the innermost frame and in
  // one that a signal struck. In any other it lies within the call or the jump that the function
  // made, so that resolver::source_frames() gives the line of that.
  const place* at = nullptr;
  // What a debugger prints: the program counter or the return address. 0 unless `is_unwound`.
  std::uint64_t address = 0;
  // How the function was entered. Without `is_in_history`, either `call` or `signal`. A handler's
  // trampoline is no frame: the next one is what the signal struck.
  frame_origin origin = frame_origin::call;
  int signal = 0;  // For frame_origin::signal; 0 if it is not known.
  bool is_unwound = false;
  bool is_in_history = false;
  // As in call_frame, if `is_in_history`.
  const place* entry = nullptr;
  sequence_number since = 0;
  bool is_stub = false;
};

// Innermost first. Its places last as long as the resolver.
class BTS_API backtrace {
 public:
  // The stack as of last_stack(). Without one, the history's frames after the newest record. For
  // the stack at a handled fault, resolve trace_at_fault().
  static backtrace of(resolver& code, thread_id thread);
  // The stack just before record `sequence`, by the history. The callers that the history does not
  // reach are taken from last_stack(), if the thread has stayed inside them ever since.
  static backtrace at(resolver& code, thread_id thread, sequence_number sequence);

  backtrace(backtrace&&) noexcept;
  backtrace& operator=(backtrace&&) noexcept;
  ~backtrace();

  [[nodiscard]] std::size_t size() const;
  [[nodiscard]] bool empty() const { return size() == 0; }
  // `index` must be less than size().
  const backtrace_frame& operator[](std::size_t index) const;
  // Whether the last frame is known to be the one that the thread began with.
  [[nodiscard]] bool is_complete() const;

 private:
  struct BTS_LOCAL implementation;
  explicit backtrace(std::unique_ptr<implementation> state);
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
