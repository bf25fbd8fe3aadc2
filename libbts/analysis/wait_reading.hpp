// SPDX-License-Identifier: MIT
// One thread's wait, from its own evidence alone.
#pragma once

#include <optional>

#include <bts/waits.hpp>

namespace bts {

struct wait_reading {
  thread_wait wait;  // With nothing about the holder.
  pid_t owner = 0;   // As the program numbers its threads; 0 if the futex names none.
  // If false, the futex only looks like a mutex or a join, and is one of kind `kind_if_owned` only
  // if `owner` is a thread of the same process.
  bool is_owner_sure = false;
  wait_kind kind_if_owned = wait_kind::mutex;
  bool is_shared = false;  // Other processes may use the futex too.
};

// Nothing unless the thread was asleep in a system call at its end.
std::optional<wait_reading> read_wait(resolver& code, const thread_info& thread);

// Whether the thread ended by its own wish, and left the rest of its process running.
bool has_exited_alone(const trace& source, thread_id thread);

}  // namespace bts
