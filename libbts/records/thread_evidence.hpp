// SPDX-License-Identifier: MIT
// The evidence of one thread as a session or a file holds it, and the way to it from a `trace`.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <bts/evidence.hpp>
#include <bts/time.hpp>
#include <bts/trigger.hpp>

namespace bts {

struct kept_fault {
  std::shared_ptr<const handled_fault> fault;
  // A copy of the records that led to it. A file has none if the thread's own records cover them.
  history records;
};

// The moment at which a runtime began to report a failure, such as a panic.
struct kept_announcement {
  std::shared_ptr<const saved_stack> stack;  // Null if there was none.
  history records;                           // As for a fault.
};

struct thread_evidence {
  // Whether an event with this number lies among the records that were copied, or at their ends.
  [[nodiscard]] bool has_records_around(sequence_number sequence) const;

  std::shared_ptr<const process_description> process;
  std::shared_ptr<const saved_stack> stack;
  std::vector<kept_fault> faults;
  std::vector<std::shared_ptr<const failed_call>> failed_calls;
  std::vector<std::shared_ptr<const output_piece>> output;
  std::function<thread_times()> times;           // As they are now. May be empty.
  kept_announcement announcement;                // The latest.
  std::shared_ptr<const fired_trigger> trigger;  // While the thread is stopped for one.
  bool streams_times = false;                    // The session's sink has been given them.
};

// A longer chain of parents is broken, since freeing it takes a stack frame for each.
inline constexpr std::size_t max_ancestors = 64;

// `trace` is released and can't get another virtual function. So each kind of trace that has
// evidence adds one of these, once, before its first object is used. It gives null for a trace of
// another kind, and for an unknown thread.
using evidence_finder = const thread_evidence* (*)(const trace& source, thread_id thread);
void add_evidence_finder(evidence_finder finder);

// Empty if there is none. For a session, valid until its next non-const call.
const thread_evidence& evidence_of(const trace& source, thread_id thread);

// As trace_at_fault(), for the thread's announcement. Null if it has made none.
std::unique_ptr<trace> trace_at_announcement(const trace& source, thread_id thread);

}  // namespace bts
