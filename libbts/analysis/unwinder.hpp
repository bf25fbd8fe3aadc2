// SPDX-License-Identifier: MIT
// From a saved stack to the frames that a debugger would show.
#pragma once

#include <vector>

#include <bts/evidence.hpp>
#include <bts/resolver.hpp>

namespace bts {

struct unwound_frame {
  std::uint64_t address = 0;  // The program counter, or the return address.
  const place* at = nullptr;  // As in backtrace_frame.
  bool is_handler = false;    // The next frame is what its signal struck.
  // It was found without call frame information, so frames just inside it may have been missed.
  bool is_guessed = false;
};

struct unwound_stack {
  std::vector<unwound_frame> frames;  // Innermost first.
  bool is_complete = false;
};

unwound_stack unwind(resolver& code, thread_id thread, const saved_stack& stack);

}  // namespace bts
