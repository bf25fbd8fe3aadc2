// SPDX-License-Identifier: MIT
#pragma once

#include <linux/perf_event.h>

#include <optional>

#include "sources/step/record_log.hpp"

namespace bts {

// A time that a thread spent off its processor.
struct absence {
  std::uint64_t departed_ns = 0;
  std::uint64_t arrived_ns = 0;
};

// Makes the schedule records of a thread without the module's help.
//
// Stops that the caller sees always give a pair. Between them, perf's context-switch records are
// used, less those that the library's own stops cause. Where perf is not permitted, each system
// call gives a pair instead, since that is where ptrace sees a thread leave its CPU.
class switch_watch {
 public:
  switch_watch(pid_t tid, record_log& log);
  switch_watch(const switch_watch&) = delete;
  switch_watch& operator=(const switch_watch&) = delete;
  ~switch_watch();

  [[nodiscard]] bool uses_perf() const { return buffer_ != nullptr; }
  void paused(bool is_paused);
  // `in_call`: the thread has done nothing but make a system call since it last stopped.
  void stopped(bool in_call);

  // For a source that places the records itself. The thread is stopped, and about to be resumed.
  void forget_the_past();
  // The oldest that perf has reported and that has not been taken. The thread may be running.
  std::optional<absence> next_absence();

 private:
  template <typename T>
  T load(std::uint64_t position) const;

  record_log& log_;
  perf_event_mmap_page* buffer_ = nullptr;
  std::uint64_t resumed_at_ = 0;
  std::uint64_t departed_at_ = 0;
  bool has_lost_some_ = false;
};

}  // namespace bts
