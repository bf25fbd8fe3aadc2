// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "records/direct_sink.hpp"
#include "records/time_blocks.hpp"
#include "sources/source.hpp"
#include "sources/time/sampler.hpp"
#include "x86/cycle_clock.hpp"

namespace bts {

// What the clocks of a session share.
struct timekeeping {
  sampler samples;
  bool times_calls = false;
  bool watches = true;  // If not, no probe is looked at, and the sampler never starts its thread.
};

// Gives one thread its marks and timed system calls; see docs/time.md. The session tells it of each
// stop and resume, and the source lends it a probe for the time between.
//
// A position is the sequence number of the thread's next record.
class thread_clock {
 public:
  // The thread is stopped, and has no records.
  thread_clock(const traced_thread& thread, timekeeping& shared);
  thread_clock(const thread_clock&) = delete;
  thread_clock& operator=(const thread_clock&) = delete;
  ~thread_clock();

  // For the source.

  // Whether a mark is wanted at every call and return.
  [[nodiscard]] bool times_calls() const { return shared_.times_calls; }
  // The thread is about to be resumed, and `probe` shows how it gets on.
  void watch(progress_probe& probe);
  // Takes what the probe has left, and lets go of it. Any stop does so too.
  void unwatch();
  // The same, and if the probe last saw the thread enter a system call, that was never made.
  void unwatch_before_call();
  // For counts of the time stamp counter that the thread has taken.
  [[nodiscard]] cycle_scale scale();

  // For the session.

  // The source has seen the stop. `enters_call`: it is the one on the way into a system call.
  void stopped(sequence_number position, stop_owner owner, bool enters_call);
  // It was let run the program's instructions, no earlier than at this time.
  void resumed(std::uint64_t time_ns);
  // It is about to go on in the kernel.
  void resuming_in_kernel();
  // See time_keeper::keep_also().
  void keep_also(std::vector<sequence_range> ranges);
  // Brings the sink up to date.
  void checkpoint();
  void finish(sequence_number position);

  [[nodiscard]] bool streams() const { return static_cast<bool>(sink_); }
  [[nodiscard]] thread_times times();

 private:
  // These need the lock.
  void take_all_from_probe();
  void drop_probe();
  void note_step(sequence_number position, std::uint64_t now_ns);
  void note_stop(sequence_number position, std::uint64_t now_ns);
  void follow_call(bool enters_call);
  void mark_quiet_stop();

  void stream(bool everything);

  const traced_thread& thread_;
  timekeeping& shared_;
  decltype(direct_sink::on_times) sink_;
  std::unique_ptr<time_keeper> keeper_;
  progress_probe* probe_ = nullptr;

  // A single step's stop is marked only if it lasts.
  std::optional<time_mark> quiet_stop_;
  sequence_number stopped_at_ = 0;
  std::uint64_t resumed_ns_ = 0;
  bool has_exited_ = false;
};

}  // namespace bts
