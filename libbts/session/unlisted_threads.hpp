// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "session/thread_table.hpp"

namespace bts {

// The threads that the kernel has this session trace, but that are not in its table.
//
// A *newborn* is traced from its birth, but its creator reports it only later: or never, if the
// creator is killed first. A *straggler* has been detached as far as the caller knows, but could
// not be stopped for that, and is let go at its next stop.
class unlisted_threads {
 public:
  explicit unlisted_threads(const thread_table& table);
  unlisted_threads(const unlisted_threads&) = delete;
  unlisted_threads& operator=(const unlisted_threads&) = delete;
  ~unlisted_threads();

  // Whether `tid` is one of them.
  [[nodiscard]] bool owns(pid_t tid) const;
  void handle(pid_t tid, int wait_status);
  // Handles the statuses of the newborn threads of a process, which would hold up its end.
  void serve_members_of(pid_t pid);

  // Waits for a newborn's first stop. Returns nothing if it was killed before that. It stays a
  // newborn until note_listed().
  std::optional<tracee> wait_for_newborn(pid_t tid);
  void note_listed(pid_t tid) { newborns_.erase(tid); }
  // The new processes that `creator` has left behind by dying in the call that made them.
  [[nodiscard]] std::vector<pid_t> orphans_of(const thread_state& creator) const;

  void add_straggler(pid_t tid) { stragglers_.insert(tid); }
  // Detaches from all that are stopped.
  void release_all();

 private:
  const thread_table& table_;
  pid_t tracer_tid_;
  std::map<pid_t, int> newborns_;  // With the last status of each.
  std::set<pid_t> stragglers_;
};

}  // namespace bts
