// SPDX-License-Identifier: MIT
// The requests of ptrace_bts(2), for a ring that we keep. Their checks come in the module's order.
#pragma once

#include "ptrace/driven_thread.hpp"

namespace bts::emulation {

constexpr bool is_ring_request(long request) {
  return request >= PTRACE_BTS_CONFIG && request <= PTRACE_BTS_OPEN;
}

// Fetches the configuration of a CONFIG, and makes the checks that need no thread.
long read_config(const ptrace_call& call, ptrace_bts_config& config);
// These two need the thread paused.
long apply_config(driven_thread& thread, const ptrace_bts_config& config);
// Any request but CONFIG, for a thread that has a ring.
long serve_ring_request(ring_feed& feed, const ptrace_call& call);

}  // namespace bts::emulation
