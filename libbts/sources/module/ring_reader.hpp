// SPDX-License-Identifier: MIT
#pragma once

#include <csignal>

#include <bts/recording.hpp>
#include <bts/requests.hpp>

#include "records/record_ring.hpp"

namespace bts {

// The newest `session_options::ring_records` records of a thread that the module records.
//
// Where it can, it makes the module's ring that large and reads it in place, through the mapping.
// Otherwise it streams: the module's ring is small and stops the thread when full, and its records
// move to the library's own memory. That serves a sink, and a history too large to be locked.
class ring_reader {
 public:
  ring_reader(thread_id thread, const session_options& options);
  ring_reader(const ring_reader&) = delete;
  ring_reader& operator=(const ring_reader&) = delete;
  ~ring_reader();

  // These need the thread stopped.
  result<void> start(kernel_ring ring, source_kind source);
  result<void> stopped(kernel_ring ring);

  // Takes over what a streaming ring holds. The thread may be running.
  void flush();
  // Takes over all that is left, and lets go of the mapping and so of the locked memory.
  void finish(bool lost);

  [[nodiscard]] bool is_mapped() const { return mapped_.has_value(); }
  // For a ring that is mapped. Any thread may ask.
  [[nodiscard]] sequence_number written() const { return mapped_->state().held.total; }
  [[nodiscard]] bool is_live() const;
  // If so, stopped() has taken the records over, and the ring can be cleared.
  [[nodiscard]] bool is_stop_for_room(const siginfo_t& signal) const;
  sequence_range held();
  void read(sequence_number first, std::span<record> out);
  thread_counters counters();
  bool take_watermark();
  [[nodiscard]] int descriptor() const { return mapped_ ? mapped_->descriptor() : -1; }

 private:
  result<void> try_ring(kernel_ring ring, const ring_config& config);
  void map(kernel_ring ring, std::uint64_t capacity);
  void take_over(const history& records);
  void keep(std::span<const record> oldest_first);

  thread_id thread_;
  trace_sink* sink_;
  std::uint64_t watermark_;
  bool schedule_;

  record_ring kept_;  // Holds the records that have been taken over; the module has the later ones.
  std::optional<mapped_ring> mapped_;  // Absent at the end, or for want of a descriptor.
  bool streams_ = false;
  bool module_keeps_watermark_ = false;
  std::uint64_t locked_bytes_ = 0;
  sequence_number last_notified_ = 0;
  thread_counters counted_;  // Stands in for the state page while there is no mapping.
};

}  // namespace bts
