// SPDX-License-Identifier: MIT
// Talking to the module: its requests, and its records as the library's.
#pragma once

#include <ptrace_bts.h>
#include <sys/types.h>

#include <cstdint>

#include <bts/error.hpp>
#include <bts/record.hpp>

namespace bts {

// Stands in for the system call once <bts/ptrace.h> keeps a ring of its own. It gives a failure as
// its errno negated.
using request_router = long (*)(long number, pid_t tid, std::uint64_t address, std::uint64_t data);
void route_requests_through(request_router router);

// Makes one of the module's requests, and explains the failures that they all share.
result<std::uint64_t> module_request(long number, pid_t tid, const void* address = nullptr,
                                     std::uint64_t data = 0);

constexpr gap_reason from_kernel_gap(std::uint64_t reason) {
  switch (reason) {
    case PTRACE_BTS_GAP_RSEQ:
      return gap_reason::restartable_sequence;
    case PTRACE_BTS_GAP_UNREADABLE:
    case PTRACE_BTS_GAP_UNOBSERVED:
    case PTRACE_BTS_GAP_AMBIGUOUS:
      return gap_reason::untraceable;
    case PTRACE_BTS_GAP_SLOT_LOST:
    case PTRACE_BTS_GAP_OVERFLOW:
      return gap_reason::source_lost;
    default:
      return gap_reason::unknown;
  }
}

inline record from_kernel(const ptrace_bts_record& raw) {
  if (raw.qualifier == PTRACE_BTS_BRANCH) [[likely]] {
    return branch{raw.branch.from, raw.branch.to};
  }
  switch (raw.qualifier) {
    case PTRACE_BTS_TASK_ARRIVES:
    case PTRACE_BTS_TASK_DEPARTS:
      return schedule{raw.sched.clock, raw.qualifier == PTRACE_BTS_TASK_ARRIVES};
    case PTRACE_BTS_GAP:
      return gap{from_kernel_gap(raw.gap.reason)};
    default:
      return gap{};
  }
}

}  // namespace bts
