// SPDX-License-Identifier: MIT
// The words with which runtimes begin to report a failure that no signal has shown. They go on to
// print a backtrace, which can take more branches than a ring holds.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

namespace bts {

// Each begins a write to standard output or error, and has at least four bytes.
inline constexpr std::string_view announcements[] = {
    "thread '",                        // Rust
    "\nthread '",                      // Later Rust
    "panic: ",                         // Go
    "fatal error: ",                   // Go's runtime
    "Fatal Python error: ",            // Python
    "----- Native",                    // Node, before "stack trace"
    "\n\n=== REDIS BUG REPORT START",  // Redis
    "=================================================================\n",  // AddressSanitizer
    "WARNING: ThreadSanitizer",                                             // ThreadSanitizer
};

inline bool is_announcement(std::span<const std::uint8_t> output) {
  const std::string_view text(reinterpret_cast<const char*>(output.data()), output.size());
  return std::ranges::any_of(announcements,
                             [text](std::string_view words) { return text.starts_with(words); });
}

}  // namespace bts
