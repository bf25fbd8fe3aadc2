// SPDX-License-Identifier: MIT
#pragma once

#include "session/lifecycle.hpp"

namespace bts {

// Says what each kind of wait status means, and passes it to the objects that it concerns.
class stop_handler {
 public:
  stop_handler(const session_options& options, thread_table& table, unlisted_threads& unlisted,
               code_events& code, notifier& news, lifecycle& life)
      : options_(options),
        table_(table),
        unlisted_(unlisted),
        code_(code),
        news_(news),
        life_(life) {}

  // not_found unless the status is this session's.
  handled handle(pid_t tid, int wait_status);

 private:
  handled dispatch(thread_state& thread, int wait_status);
  static handled on_signal(thread_state& thread, stop_owner owner);
  handled on_system_call(thread_state& thread);
  handled on_new_task(thread_state& thread);
  handled on_exiting(thread_state& thread);
  stop on_gone(thread_state& thread, int wait_status);

  const session_options& options_;
  thread_table& table_;
  unlisted_threads& unlisted_;
  code_events& code_;
  notifier& news_;
  lifecycle& life_;
};

}  // namespace bts
