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
  // records in `evidence` depend on stay too.
  void add(event happened, sequence_number oldest, const thread_evidence& evidence = {});
  [[nodiscard]] std::span<const event> all() const { return events_; }

 private:
  void prune(sequence_number oldest, const thread_evidence& evidence);

  std::vector<event> events_;
  std::size_t prune_at_ = 4096;
};

}  // namespace bts
