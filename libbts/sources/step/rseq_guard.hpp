// SPDX-License-Identifier: MIT
#pragma once

#include "sources/traced_thread.hpp"

namespace bts {

// What glibc and nearly all others put before their abort handlers.
inline constexpr std::uint32_t customary_rseq_signature = 0x53053053;

// Lets a thread be stepped through restartable sequences.
//
// The kernel would abort a sequence at every step. So once a thread has announced one, the guard
// withdraws the announcement and gives the kernel's guarantees itself: one thread of the address
// space is inside a sequence at a time, and a signal or a barrier aborts it.
class rseq_guard {
 public:
  explicit rseq_guard(traced_thread& thread) : thread_(thread) {}

  // The thread's `rseq_cs` field, or 0 if it has registered none.
  std::uint64_t announcement_address();
  // What precedes the thread's abort handlers.
  std::uint32_t signature();
  void call_returned(const system_call& call);
  void executed();

  // After a stepped instruction.
  void moved(bool may_have_stored);
  // Before one. Aborts the sequence if another thread has taken the turn.
  void check_turn();
  // Aborts the sequence, if the thread is in one.
  void abort();
  void leave();
  [[nodiscard]] bool inside() const { return !section_.empty(); }

 private:
  void enter();

  traced_thread& thread_;
  std::optional<std::uint64_t> announcement_;
  std::uint32_t signature_ = 0;
  address_range section_;
  std::uint64_t abort_address_ = 0;
};

}  // namespace bts
