// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>

#include <bts/session.hpp>

namespace bts {

class thread_state;

// Pauses one thread at the system calls that the caller has asked to see; see
// session::catch_system_calls().
//
// On the way in, it comes before the syscall_follower, which is to see the call as the caller has
// left it.
class syscall_catcher {
 public:
  explicit syscall_catcher(thread_state& thread) : thread_(thread) {}

  // At the stop on the way in. Pauses the thread if the call is wanted.
  std::optional<stop> enter();
  // Whether it is paused there: inside the kernel, but not yet in a call for the follower.
  [[nodiscard]] bool is_at_entry() const { return is_at_entry_; }
  // The thread goes on from there.
  void leave_entry();

  // At the stop on the way out.
  void leave();
  // Whether a return is still to be reported, as it is after the stop for an exec.
  [[nodiscard]] bool owes_return() const { return owed_return_.has_value(); }
  stop report_return();

 private:
  struct begun_call {
    int number = 0;
    std::uint64_t pc = 0;
    sequence_number position = 0;
  };

  [[nodiscard]] bool is_wanted(int number) const;
  stop pause(stop_reason reason, int number);

  thread_state& thread_;
  std::optional<begun_call> current_;  // It lasts while the kernel restarts the call.
  std::optional<int> owed_return_;
  bool is_at_entry_ = false;
};

}  // namespace bts
