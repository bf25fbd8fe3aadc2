// SPDX-License-Identifier: MIT
// Turns the recorder's own signals, and its deadlines, into something to ask about between waits.
#pragma once

#include <sys/time.h>

#include <array>
#include <chrono>
#include <csignal>
#include <vector>

namespace bts::tool {

using steady_clock = std::chrono::steady_clock;
using moment = steady_clock::time_point;
inline constexpr moment never = moment::max();

struct received_signal {
  int number = 0;
  bool from_kernel = false;  // As from a key on the terminal.
};

// Catches every signal that would end or stop the process. A handler interrupts a blocking call.
// It also starts a timer that keeps interrupting until take() is called, so a signal that arrives
// between has_mail() and a blocking call is only a little late.
//
// There may be one at a time. It stays in force until the process ends.
class signal_inbox {
 public:
  // Signals are held back until open().
  signal_inbox();
  void open() const;

  // Gives a forked child the mask, dispositions and alarm that this process was started with.
  void restore_inherited_state() const;

  // Whether a signal has arrived or the time given to wake_at() has come.
  [[nodiscard]] static bool has_mail();
  // Also cancels wake_at().
  static std::vector<received_signal> take();
  static void wake_at(moment time);

  // Stops this process as `signal` would by default. Returns when it is continued.
  static void suspend(int signal);

 private:
  sigset_t caught_{};
  sigset_t inherited_mask_{};
  itimerval inherited_alarm_{};
};

}  // namespace bts::tool
