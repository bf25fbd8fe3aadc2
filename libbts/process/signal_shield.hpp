// SPDX-License-Identifier: MIT
#pragma once

#include <vector>

#include "process/tracee.hpp"

namespace bts {

// The signals that tracing raises in a thread.
inline constexpr signal_set tracer_signals = signal_bit(SIGTRAP) | signal_bit(SIGSEGV);

// Keeps the tracer's traps from disturbing a thread's signal mask.
//
// A trap whose signal is blocked makes the kernel unblock it and forget its handler. So while our
// traps can occur, their signals are unblocked for real and only *hidden*: one that somebody sends
// meanwhile is held here, and made pending again when the program could notice.
class signal_shield {
 public:
  // Unblocks those of `signals` that the program has blocked, and blocks the rest again.
  result<void> hide(const tracee& thread, signal_set signals);
  // Puts the program's own mask in force, for the kernel to use or to change.
  result<void> reveal(const tracee& thread);
  // Has hide() block these too, which then simply stay pending, until reveal().
  void defer(signal_set signals) { deferred_ = signals; }
  [[nodiscard]] bool defers_any() const { return deferred_ != 0; }
  [[nodiscard]] signal_set hidden() const { return hidden_; }
  // The thread has changed its mask in translated code, which has kept `hidden` out of the real
  // one.
  void note_mask_changed(signal_set hidden) {
    blocked_.reset();
    hidden_ = hidden;
  }
  // A fault of the program's own has made the kernel unblock its signal.
  void note_forced(signal_set signal) {
    if (blocked_) *blocked_ &= ~signal;
    hidden_ &= ~signal;
  }

  void hold(const siginfo_t& info);
  [[nodiscard]] bool holds_any() const { return !held_.empty(); }
  // Makes the held signals pending. Call it after reveal().
  void release(pid_t pid, pid_t tid);
  // At a signal stop: gives a released signal its own information back.
  result<void> recognise(tracee& thread);

 private:
  std::optional<signal_set> blocked_;  // The program's mask, if it has been read.
  signal_set hidden_ = 0;
  signal_set deferred_ = 0;
  signal_set added_ = 0;  // What the real mask blocks and the program's does not.
  std::vector<siginfo_t> held_;
  std::vector<siginfo_t> released_;
};

// Whether this process sent the signal.
bool sent_by_tracer(const siginfo_t& info);

}  // namespace bts
