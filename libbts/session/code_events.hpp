// SPDX-License-Identifier: MIT
#pragma once

#include <memory>

#include "session/thread_state.hpp"

namespace bts {

// Turns the changes that a code_tracker finds into events of every thread that can run that code,
// and into calls of session_options::on_code_change.
class code_events {
 public:
  explicit code_events(const session_context& context) : context_(context) {}

  // A space with no threads and no code yet. Its memory is open, unless that failed.
  std::shared_ptr<address_space> make_space(pid_t tid, bool runs_in_place);
  // Gives a new thread the events that describe what its space has, and last had.
  static void introduce(thread_state& thread);
  // Tells the caller of the code that the session's first space has.
  void tell_all_code(const address_space& space) const;

  // After a call that may have changed code. `positions` are from before the call.
  void follow_call(thread_state& caller, const system_call& call, long returned,
                   const thread_positions& positions);
  static thread_positions positions_in(const address_space& space);
  // Saves the code that has changed unseen, or whose file has gone. It is called whenever code may
  // be about to vanish.
  static void rescan(address_space& space, address_range vanishing = all_addresses);
  // The same, unless the thread is one of a crowd that ends together, and no code can have changed.
  static void rescan_at_exit(address_space& space);

 private:
  // The call that follow_call() is dealing with.
  struct cause {
    pid_t tid;
    const thread_positions& positions;
  };

  code_tracker::listener make_listener(address_space& space);
  void tell_change(const address_space& space, code_change change) const;
  [[nodiscard]] sequence_number change_began(const thread_state& thread) const;

  const session_context& context_;
  const cause* cause_ = nullptr;
};

}  // namespace bts
