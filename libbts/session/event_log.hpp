// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include <bts/event.hpp>

#include "records/thread_evidence.hpp"

namespace bts {

// A thread's events. Its memory is bounded by the ring's and by how much code the process has.
class event_log {
 public:
  // `oldest` is the sequence number of the oldest record that is still held. The events that the
  // records of `faults` depend on stay too.
  void add(event happened, sequence_number oldest, std::span<const kept_fault> faults = {});
  [[nodiscard]] std::span<const event> all() const { return events_; }

 private:
  void prune(sequence_number oldest, std::span<const kept_fault> faults);

  std::vector<event> events_;
  std::size_t prune_at_ = 4096;
};

}  // namespace bts
