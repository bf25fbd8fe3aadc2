// SPDX-License-Identifier: MIT
// The signals that the tool gets while it records: catching them, and telling whom they are for.
#pragma once

#include <sys/time.h>
#include <sys/types.h>

#include <array>
#include <chrono>
#include <csignal>
#include <optional>
#include <vector>

#include "support/proc_files.hpp"

namespace bts::tool {

using steady_clock = std::chrono::steady_clock;
using moment = steady_clock::time_point;
inline constexpr moment never = moment::max();

struct received_signal {
  int number = 0;
  bool from_kernel = false;  // As from a key on the terminal.
};

// Turns the tool's signals, and its deadlines, into something to ask about between waits.
//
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

// `set` names one of the masks in /proc/PID/status.
bool is_in_set(const proc_status& status, std::string_view set, int signal);

bool is_stop_signal(int signal);
// Ctrl-C or Ctrl-backslash.
bool is_from_keyboard(const received_signal& signal);

// What a signal means for a tool that shares its process group with the program.
//
// A signal that both get, from the terminal or sent to the group, is the program's business: the
// tool goes on for as long as the program does, and stops when the program stops. One that
// only the tool gets ends the recording. The kernel does not say which kind a signal is, so
// the two are matched by time.
class job_signals {
 public:
  explicit job_signals(pid_t program) : program_(program) {}

  void tool_got(const received_signal& signal);
  // Call just before the signal is delivered.
  void program_gets(int signal);

  // Each gives a signal once, when it is time to act on it.
  std::optional<int> take_ending_signal();
  std::optional<int> take_stop_signal();
  // When to ask again.
  [[nodiscard]] moment next_deadline() const;

 private:
  struct timed_signal {
    int number = 0;
    moment time;
  };

  [[nodiscard]] moment ending_deadline() const;
  [[nodiscard]] moment stop_deadline() const;

  pid_t program_;
  std::array<std::optional<moment>, NSIG> last_delivered_{};
  std::optional<timed_signal> ending_;
  std::optional<timed_signal> stop_request_;
  std::optional<timed_signal> program_stop_;
};

}  // namespace bts::tool
