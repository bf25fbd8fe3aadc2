// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <memory>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "session/thread_state.hpp"

namespace bts {

// A session's threads: all of them by our own id, and the live ones by the kernel's.
class thread_table {
 public:
  // The id that the next thread to be added must have.
  [[nodiscard]] thread_id next_id() const { return thread_id{next_id_}; }
  thread_state& add(std::unique_ptr<thread_state> thread);
  // Gives a thread that has called exec the id of its process. The old leader must be retired.
  void make_leader(thread_state& thread);
  // It is no longer live, but its trace stays until forget().
  void retire(thread_state& thread);
  void forget(thread_id thread);

  // Null if there is none.
  [[nodiscard]] thread_state* find(thread_id thread) const;
  [[nodiscard]] thread_state* find_live(pid_t tid) const;
  // The newest that has or had this id, among those that have not been forgotten.
  [[nodiscard]] thread_state* find_newest(pid_t tid) const;
  // Fail with not_found, and the second also with not_stopped.
  [[nodiscard]] result<thread_state*> require_live(pid_t tid) const;
  [[nodiscard]] result<thread_state*> require_paused(pid_t tid) const;
  // The live threads of a process, oldest first. Valid until the table changes.
  [[nodiscard]] std::span<thread_state* const> members_of(pid_t pid) const;
  [[nodiscard]] result<void> require_process(pid_t pid) const;

  [[nodiscard]] const std::map<thread_id, std::unique_ptr<thread_state>>& all() const {
    return all_;
  }
  [[nodiscard]] const std::map<pid_t, thread_state*>& live() const { return live_; }

 private:
  std::map<thread_id, std::unique_ptr<thread_state>> all_;
  std::map<pid_t, thread_state*> live_;
  std::set<std::pair<pid_t, thread_id>> ended_;
  std::map<pid_t, std::vector<thread_state*>> processes_;
  std::uint32_t next_id_ = 0;
};

// The error for a thread that the session does not know.
error not_traced(pid_t tid);

}  // namespace bts
