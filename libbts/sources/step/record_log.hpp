// SPDX-License-Identifier: MIT
#pragma once

#include <bts/recording.hpp>

#include "records/direct_sink.hpp"
#include "records/record_ring.hpp"

namespace bts {

class record_log;

// Records that exist but have not been put in the log yet, because few of them will be wanted.
class backlog {
 public:
  virtual ~backlog() = default;
  virtual std::uint64_t size() = 0;
  // Passes them to record_log::store() or record_log::skip().
  virtual void drain() = 0;
  // Leaves them in the backlog. `first` counts from its start, and all must be within its size().
  virtual void read(std::uint64_t first, std::span<record> out) = 0;
};

// The records of a thread that the library records itself: into its ring, and to the sink.
class record_log {
 public:
  record_log(thread_id thread, const session_options& options);

  void set_backlog(backlog* source) { backlog_ = source; }
  // Takes over the records of a recorder that has finished, and has passed them to the sink.
  void continue_from(record_store& earlier, std::uint64_t not_branches);
  void catch_up();
  // Adds a record after those of the backlog.
  void append(const record& made);
  void store(std::span<const record> oldest_first, std::size_t not_branches);
  void skip(std::uint64_t branches);
  // For records that so many follow that only the sink wants them, if it takes keys.
  [[nodiscard]] bool takes_keys() const { return static_cast<bool>(on_keys_); }
  void pass_on(const keyed_records& oldest_first);
  [[nodiscard]] std::uint64_t ring_capacity() const { return ring_.capacity(); }
  // So many of those that were stored or skipped as branches were none.
  void count_as_others(std::uint64_t records) { other_records_ += records; }

  sequence_range held();
  void read(sequence_number first, std::span<record> out);
  // Fills in what the records tell.
  thread_counters counters();
  bool take_watermark();

 private:
  thread_id thread_;
  trace_sink* sink_;
  decltype(direct_sink::on_keys) on_keys_;
  std::uint64_t watermark_;
  record_ring ring_;
  backlog* backlog_ = nullptr;
  std::uint64_t other_records_ = 0;
  sequence_number last_notified_ = 0;
};

}  // namespace bts
