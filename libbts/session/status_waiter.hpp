// SPDX-License-Identifier: MIT
#pragma once

#include <optional>

#include "session/unlisted_threads.hpp"

namespace bts {

struct reaped_status {
  pid_t tid = 0;
  int wait_status = 0;
};

// Waits for the wait statuses of a session's threads, and never takes that of another child.
class status_waiter {
 public:
  status_waiter(const thread_table& table, unlisted_threads& unlisted)
      : table_(table), unlisted_(unlisted) {}

  // The status of a thread in the table, if one is ready. Those of unlisted threads are handled.
  std::optional<reaped_status> reap_ready();
  // Blocks for one. Returns nothing if a signal handler ran, or if it has served a thread that
  // asked for something without stopping.
  result<std::optional<reaped_status>> wait();
  // That thread is the likeliest to stop or to ask next.
  void note_served(pid_t tid) { last_served_ = tid; }

 private:
  std::optional<reaped_status> reap_in_turn(std::size_t most_threads);
  [[nodiscard]] bool attend_last_served() const;

  const thread_table& table_;
  unlisted_threads& unlisted_;
  unsigned waits_ = 0;
  pid_t last_in_turn_ = 0;
  pid_t last_served_ = 0;
};

}  // namespace bts
