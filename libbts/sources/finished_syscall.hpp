// SPDX-License-Identifier: MIT
// The system calls that help to explain a failure afterwards: those that failed, and those that
// printed something.
#pragma once

#include <cstdint>
#include <span>

#include <bts/event.hpp>

#include "process/memory.hpp"
#include "x86/system_call.hpp"

namespace bts {

// Of one call's output, only so much of the end is kept.
inline constexpr std::size_t most_output_bytes = 4096;

struct finished_syscall {
  long number = -1;
  int descriptor = 0;            // Its first argument, which for a write is 1 or 2.
  long result = 0;               // The errno negated, or how much was written.
  sequence_number sequence = 0;  // It came after record `sequence - 1` and before `sequence`.
  std::span<const std::uint8_t> output;  // Valid during traced_thread::note_syscall().
};

// Whether the call failed, or is a write or writev that reached standard output or error. A call
// that the kernel is about to restart has not finished.
bool is_noteworthy(const system_call& call, long returned);

// The end of what such a write has written.
bytes read_output(const system_call& call, std::uint64_t written, const process_memory& memory);

}  // namespace bts
