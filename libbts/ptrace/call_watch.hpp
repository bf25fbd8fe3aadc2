// SPDX-License-Identifier: MIT
#pragma once

#include <optional>
#include <utility>

#include "sources/source.hpp"

namespace bts::emulation {

// Follows a thread through a system call that it makes in its own code, and tells the translator
// what the call has done to code, signals and seccomp filters.
class call_watch {
 public:
  explicit call_watch(traced_thread& thread) : thread_(thread) {}

  // At the end of each stop on the way in, since the tracer may have changed the call there.
  void enter();
  // At the first stop after the call, if it was entered.
  void leave(recorder& recording);
  void forget() { current_.reset(); }
  // See traced_thread::note_unfollowed_call(). The second is for when the recorder has returned.
  void note_unfollowed(const system_call& call, long returned) { unfollowed_ = {call, returned}; }
  void leave_unfollowed(recorder& recording);

  // Whether the call is an exec.
  [[nodiscard]] bool may_execute() const;

 private:
  struct entered_call {
    system_call call;
    syscall_policy policy_before;
    bool ignores_signal = false;  // It is a sigaction that asks for that.
  };

  void follow_code(const system_call& call, long returned) const;

  traced_thread& thread_;
  std::optional<entered_call> current_;
  std::optional<std::pair<system_call, long>> unfollowed_;
};

}  // namespace bts::emulation
