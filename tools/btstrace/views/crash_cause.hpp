// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <vector>

#include <bts/call_stack.hpp>

namespace bts::tool {

// A report looks no further back than this, so that its time does not grow with the trace.
inline constexpr std::uint64_t report_horizon = 1 << 21;

bool is_fault(const signal_delivered& signal);

// The stack just before record `sequence`.
stack_snapshot recent_stack(resolver& code, thread_id thread, sequence_number sequence);

struct crash_cause {
  std::string headline;              // "jumped to unmapped 0x7ffff7fbc110".
  std::vector<std::string> details;  // Whose doing it was.
};

// `happened` must be a signal_delivered, and `stack` the one at that time.
crash_cause explain_signal(resolver& code, const thread_info& thread, const event& happened,
                           const stack_snapshot& stack);

}  // namespace bts::tool
