// SPDX-License-Identifier: MIT
// A thread of the library's own that looks at the running threads of a session, so that each has a
// mark at least every millisecond. The tracing thread can't do that: it may be in the caller's wait
// loop, or busy with another thread.
//
// A thread that sleeps in a system call is *parked*. Up to 64 sleepers of a process share a
// doorbell, which any of them rings as it wakes, and only that one byte is read until then.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>

#include <bts/error.hpp>

#include "sources/time/progress_probe.hpp"

namespace bts {

class sampler {
 public:
  sampler();
  sampler(const sampler&) = delete;
  sampler& operator=(const sampler&) = delete;
  ~sampler();

  // Guards every time_keeper of the session, and all that follows.
  [[nodiscard]] std::unique_lock<std::mutex> lock();
  // In the child of a fork, the lock may be held for ever.
  [[nodiscard]] bool is_in_its_process() const;

  cycle_clock& cycles();
  // The first call starts the thread. If that fails, it says so, and nothing is ever sampled.
  result<void> add(progress_probe& probe, time_keeper& out);
  void remove(const progress_probe& probe);

 private:
  class state;
  std::unique_ptr<state> state_;
};

}  // namespace bts
