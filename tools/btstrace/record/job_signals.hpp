// SPDX-License-Identifier: MIT
// What a signal means for a recorder that shares its process group with the program.
//
// A signal that both get, from the terminal or sent to the group, is the program's business: the
// recorder goes on for as long as the program does, and stops when the program stops. One that
// only the recorder gets ends the recording. The kernel does not say which kind a signal is, so
// the two are matched by time.
#pragma once

#include <sys/types.h>

#include <array>
#include <optional>

#include "record/signal_inbox.hpp"

namespace bts::tool {

bool is_stop_signal(int signal);
// Ctrl-C or Ctrl-backslash.
bool is_from_keyboard(const received_signal& signal);

class job_signals {
 public:
  explicit job_signals(pid_t program) : program_(program) {}

  void recorder_got(const received_signal& signal);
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
