// SPDX-License-Identifier: MIT
// What brought a snapshot about. <bts/trigger_set.hpp> sets triggers.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include <bts/export.h>
#include <bts/trace.hpp>

namespace bts {

enum class trigger_kind : std::uint8_t {
  unknown,
  call,       // The thread has just entered a function.
  reach,      // It is about to run a line or an instruction.
  slow_call,  // It has just returned from a call that took too long.
  request,    // The program asked, through <bts/snapshot.h>.
};

// Only the library makes these, and later versions may add fields at the end.
struct fired_trigger {
  trigger_kind kind = trigger_kind::unknown;
  std::uint64_t number = 0;  // A session counts them from 1.
  thread_id thread{};
  sequence_number sequence = 0;  // It came after record `sequence - 1`.
  // The location as it was given or, for a request, the program's reason, which may be any bytes.
  std::string text;
  std::uint64_t address = 0;  // Where the trigger was set: for a call, the function's entry.
  std::uint64_t time_ns = 0;  // CLOCK_MONOTONIC. For a slow call, when it returned.

  // For a slow call. It took more than `limit_ns` even without `held_ns`, which is the part of its
  // duration that the tracer itself caused.
  std::uint64_t duration_ns = 0;
  std::uint64_t held_ns = 0;
  std::uint64_t limit_ns = 0;
};

// The latest trigger that a thread of a session is stopped for, or was when a trace was saved from
// that. Null if there is none.
BTS_API std::shared_ptr<const fired_trigger> trigger_of(const trace& source);

// The enumerator's name.
BTS_API std::string_view name(trigger_kind kind);

}  // namespace bts
