// SPDX-License-Identifier: MIT
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "session/unlisted_threads.hpp"

namespace bts {

struct reaped_status {
  pid_t tid = 0;
  int wait_status = 0;
};

// Waits for the wait statuses of a session's threads, and never takes that of another child.
//
// To find any child's status, the kernel *searches* through all of them, while asking for one's own
// takes constant time. So among many threads the likely ones are asked, and searches are spaced out
// to take a fixed share of the time. Only going to sleep always takes one.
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
  void note_served(pid_t tid);

 private:
  std::optional<reaped_status> search();
  // May miss a status that is ready.
  std::optional<reaped_status> reap_cheaply();
  std::optional<reaped_status> reap_in_turn(std::size_t most_threads);
  bool attend_last_served();
  bool attend_again();

  const thread_table& table_;
  unlisted_threads& unlisted_;
  unsigned waits_ = 0;
  unsigned answers_ = 0;  // To questions that have come in quick succession.
  pid_t last_in_turn_ = 0;
  std::array<pid_t, 3> last_served_{};  // The latest first.
  bool are_others_busy_ = false;
  std::uint64_t next_search_ns_ = 0;
};

}  // namespace bts
