// SPDX-License-Identifier: MIT
#pragma once

#include "sources/step/step_recorder.hpp"
#include "sources/translate/space_translation.hpp"

namespace bts::translate {

// Has one thread's restartable sequences copied, and aborts the copy that it stops in; see
// sequence_copy.hpp. Those that have no copy are left to `native`.
class sequence_follower {
 public:
  sequence_follower(traced_thread& thread, step_recorder& native)
      : thread_(thread), native_(native) {}

  // The thread has trapped, at `trap` in the cache, before an instruction that is left to the
  // tracer. True if that announces a sequence, which can now run in the cache.
  bool make_copy(space_translation& space, std::uint64_t trap);
  // Before each run. A sequence that is stepped is atomic only among those that are stepped too, so
  // one of them ends all copies.
  void give_up_copies_if_stepping();

  // At a stop in the cache, before and after recover(). The second says whether the thread was in a
  // sequence.
  void before_recovery(space_translation& space, const control_block& control);
  bool after_recovery(const space_translation& space, control_block& control);
  // It has faulted there, or hit a watchpoint. That comes again, in place, when the sequence is
  // retried and stepped.
  void note_fault() { must_step_ = true; }
  // The stop at the end of a lap aborts a sequence, so one that is longer than a lap would never
  // get through its copy.
  void note_end_of_lap(const thread_buffer& buffer);

 private:
  traced_thread& thread_;
  step_recorder& native_;
  const sequence_copy* interrupted_ = nullptr;
  unsigned laps_lost_ = 0;  // In a row, each to a long sequence.
  bool must_step_ = false;
};

}  // namespace bts::translate
