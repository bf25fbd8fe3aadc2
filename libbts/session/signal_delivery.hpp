// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "sources/source.hpp"

namespace bts {

class thread_state;

// Takes one thread's signals from their stop to their outcome, and records that.
//
// The kernel does not say what came of a signal. So the thread is made to stop again before it runs
// an instruction, and its registers tell: it is at a handler, or as it was, or it is dying. A
// source may know a way to spare that stop, and then says afterwards that the handler was entered.
//
// That takes longer than the period of a fast timer, whose signals would then follow each other
// with no instruction in between. Once that is seen, the thread gets a *respite* after each: the
// signal stays pending for a moment while the thread runs, as it might on a busy machine. Any
// system call ends a respite, so the program can't notice it.
class signal_delivery {
 public:
  enum class fate {
    swallowed,  // The program would not have had it now.
    requested,  // It was sent on the caller's behalf, and is to be delivered unreported.
    reported,
  };

  explicit signal_delivery(thread_state& thread) : thread_(thread) {}

  // At the stop of a signal that is none of the source's.
  result<fate> sort();
  // At a signal stop: true if the kernel would ignore the signal, which then need not be delivered.
  bool is_ignored(int signal);
  // At a signal stop. The thread must then be resumed with `signal`, and interrupted.
  result<void> begin(int signal);
  // In place of that resume: true if the source has let the thread run on into the handler.
  result<bool> deliver_unseen(int signal);
  // The event, once the source says that it has got there.
  std::optional<event> finish_unseen(std::uint64_t handler);
  // At any other stop: sends the signal, which sort() will then find `requested`.
  void send(int signal);
  // At each later stop. True if it shows that a handler was entered.
  bool finish();
  // The thread is at its exit stop, or gone without one. Records the signal that killed it.
  void note_death(int wait_status, bool is_stopped);
  void note_handler_returned() { note_signal_over(); }
  // The source says so, at once if traced_thread::must_stop_after_handler is set.
  void note_handler_returned_unseen(sequence_number sequence);

  // At each stop that may have interrupted a system call: keeps it from failing on our account.
  void manage_interrupted_call();

  // Runs the thread, and during a respite stays with it until that is over or the thread stops.
  result<void> run_with_respite(run_mode mode);
  // Whether the signal entered a handler when the thread last got it.
  [[nodiscard]] bool was_last_handled(int signal) const { return handled_ & signal_bit(signal); }

 private:
  using clock = std::chrono::steady_clock;

  struct signal_in_flight {
    siginfo_t info;
    std::uint64_t pc;
    std::uint64_t stack_pointer;
    std::shared_ptr<const crash_state> crash;

    [[nodiscard]] signal_delivered as_event() const;
  };

  void note_arrival(const siginfo_t& info);
  void note_signal_over();

  thread_state& thread_;
  signal_set requested_ = 0;
  signal_set handled_ = 0;  // Those that entered a handler the last time.
  std::optional<signal_in_flight> in_flight_;
  std::optional<signal_in_flight>
      undelivered_;  // A fault whose handler found no room on the stack.
  bool hides_eintr_ = false;

  // When and where the last signal was over, and which have come hard on its heels, how often.
  clock::time_point over_at_;
  sequence_number position_when_over_ = 0;
  signal_set pressing_ = 0;
  unsigned pressing_arrivals_ = 0;
};

}  // namespace bts
