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
  // After make_room(), the next `room_kept` calls move no event.
  void append(event happened) { events_.push_back(std::move(happened)); }
  // Drops what is no longer needed, now and then. `oldest` is the sequence number of the oldest
  // record that is still held. The events that the records in `evidence` depend on stay too.
  void make_room(sequence_number oldest, const thread_evidence& evidence = {});
  [[nodiscard]] bool needs_room() const {
    return events_.size() >= prune_at_ || events_.capacity() < events_.size() + room_kept;
  }
  [[nodiscard]] std::span<const event> all() const { return events_; }

 private:
  static constexpr std::size_t room_kept = 2;

  void prune(sequence_number oldest, const thread_evidence& evidence);

  std::vector<event> events_;
  std::size_t prune_at_ = 4096;
};

}  // namespace bts
