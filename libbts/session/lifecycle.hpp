// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <vector>

#include "session/code_events.hpp"
#include "session/notifier.hpp"
#include "session/unlisted_threads.hpp"

namespace bts {

// How threads enter the table, change their program and leave it, and which source records them.
//
// Under `auto` the source belongs to the address space: a child has that of its parent, and every
// new program gets its chance with `translate`.
class lifecycle {
 public:
  lifecycle(session_context& context, thread_table& table, unlisted_threads& unlisted,
            code_events& code, notifier& news)
      : context_(context), table_(table), unlisted_(unlisted), code_(code), news_(news) {}

  // One of these comes first, once. It leaves all threads paused.
  result<void> launch(const command& program);
  result<void> attach(pid_t pid);
  [[nodiscard]] pid_t first_pid() const { return first_pid_; }
  // What records that process, or last did.
  [[nodiscard]] source_kind first_source() const;

  // See session::record_only().
  result<void> record_only(std::vector<std::string> patterns);

  // Returns the child paused, or null if it died before its first stop or was let go.
  thread_state* adopt_child(thread_state& parent, pid_t tid);
  // For a stop under the id of `leader`: the thread that has called exec, and so has that id now.
  // The leader itself, if none has.
  thread_state& find_successor(thread_state& leader);
  void enter_new_program(thread_state& thread);
  void end_thread(thread_state& thread, const thread_ended& how);

 private:
  result<void> adopt(const std::vector<tracee>& stopped, pid_t pid, code_tracker::origin code_from);
  result<void> adopt_with(const std::vector<tracee>& stopped, source_kind source,
                          code_tracker::origin code_from);
  [[nodiscard]] std::unique_ptr<thread_state> make_thread(const tracee& stopped, pid_t pid) const;
  result<std::shared_ptr<recorder>> start_recorder(thread_state& thread, source_kind source) const;
  void copy_space(const thread_state& parent, thread_state& child);
  thread_state& enlist(std::unique_ptr<thread_state> thread, pid_t parent_tid);
  void let_go(const thread_state& parent, tracee child);
  void decide_on_program(thread_state& thread) const;
  void try_to_translate(thread_state& thread);

  session_context& context_;
  thread_table& table_;
  unlisted_threads& unlisted_;
  code_events& code_;
  notifier& news_;
  pid_t first_pid_ = 0;
  source_kind first_source_ = source_kind::automatic;
};

}  // namespace bts
