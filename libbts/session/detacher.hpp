// SPDX-License-Identifier: MIT
#pragma once

#include <set>

#include "session/stop_handler.hpp"

namespace bts {

// Leaves processes running natively, with nothing of ours in them.
//
// ptrace can let go only of a stopped thread, and nothing stops one that sleeps in vfork until its
// child calls exec or ends. If we trace that child, the parent's detach is *put off* until then.
// If not, we wait a moment, and then leave the thread to unlisted_threads as a straggler.
class detacher {
 public:
  detacher(thread_table& table, unlisted_threads& unlisted, lifecycle& life, stop_handler& stops)
      : table_(table), unlisted_(unlisted), life_(life), stops_(stops) {}

  result<void> detach(pid_t pid);
  result<void> detach_all();
  // For the outcome of every wait status. Hides the stops of processes whose detach is put off,
  // and completes that as soon as it can be.
  handled follow_up(std::optional<stop> stopped);

 private:
  [[nodiscard]] bool waits_for_traced_child(pid_t pid) const;
  result<void> complete_put_off();
  // False if the detach has to be put off.
  result<bool> bring_to_rest(pid_t pid);
  result<void> release(pid_t pid);

  thread_table& table_;
  unlisted_threads& unlisted_;
  lifecycle& life_;
  stop_handler& stops_;
  std::set<pid_t> put_off_;
};

}  // namespace bts
