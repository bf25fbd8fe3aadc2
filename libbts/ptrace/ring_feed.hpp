// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "ptrace/request_ring.hpp"
#include "sources/source.hpp"

namespace bts::emulation {

// What CONFIG has set up for a thread, and the way from its recorder into its ring.
//
// A ring outlasts many recorders: each is made for one configuration and one program. Records are
// copied only when somebody could see them, so most of those that get overwritten never are.
class ring_feed {
 public:
  explicit ring_feed(pid_t tid);

  // Null before the first configure(), and after end().
  [[nodiscard]] request_ring* ring() const { return ring_.get(); }
  // Of PTRACE_BTS_O_TRACE, _SCHED and _SIGNAL.
  [[nodiscard]] std::uint32_t flags() const { return flags_; }
  [[nodiscard]] int signal() const { return signal_; }
  [[nodiscard]] bool wants_records() const;

  // These three need the recorder stopped. `replacement` is null to keep the ring.
  void configure(std::uint32_t flags, int signal, std::unique_ptr<request_ring> replacement);
  void end(std::uint64_t status);
  void start_recorder(traced_thread& thread);

  // For the thread, which its recorders take them from.
  [[nodiscard]] const session_options& options() const { return options_; }
  [[nodiscard]] recorder* recording() const { return recorder_.get(); }
  // Whether a descriptor has asked for a watermark that the recorder was not made for.
  [[nodiscard]] bool has_outgrown_recorder() const { return longest_run() != options_.watermark; }
  void stop_recorder();
  void renumber(pid_t tid) { tid_ = tid; }

  // The tracer sees a stop, or ends one.
  void note_paused(bool is_paused);
  // Brings the ring up to date. The thread may be running.
  void catch_up();
  // The same, but only if the ring can be seen, or fill up, with no request.
  void keep_up();
  void update_counters();
  // Unless the newest record is one already.
  void add_gap(std::uint64_t reason, std::uint64_t address);

  // The stop of PTRACE_BTS_O_SIGNAL. It is due while little room is left, but once it has been
  // taken, only after one more record.
  [[nodiscard]] bool is_short_of_room() const;
  [[nodiscard]] bool is_stop_due() const;
  void note_stop_taken() { stop_after_ = ring_->state().written; }
  void clear();

 private:
  // How many branches the thread may take between two stops; 0 for any number.
  [[nodiscard]] std::uint64_t longest_run() const;

  pid_t tid_;
  std::unique_ptr<request_ring> ring_;
  std::uint32_t flags_ = 0;
  int signal_ = 0;
  std::uint64_t stop_after_ = 0;
  cpu_usage usage_at_start_;

  session_options options_;
  std::shared_ptr<recorder> recorder_;
  sequence_number copied_ = 0;  // In the recorder's numbering.
  bool is_paused_ = true;
};

}  // namespace bts::emulation
