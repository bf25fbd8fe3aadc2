// SPDX-License-Identifier: MIT
// What the threads were waiting for at the end of a trace, who held that, and which of them were in
// a deadlock. docs/threads.md states the rules.
//
// Only the library makes these structures. Later versions may add fields at their ends, and
// enumerators.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

enum class wait_kind : std::uint8_t {
  system_call,  // None of those below.
  futex,        // For a purpose that is not known.
  mutex,
  rwlock,
  condition,
  semaphore,
  barrier,
  join,  // For a thread to end.
  child,
  sleep,
  input,
  output,
  connection,
  events,  // poll, select or epoll.
  signal,
  file_lock,
};

enum class holder_state : std::uint8_t {
  unknown,  // There is no holder, or the lock does not name it.
  present,
  exited,    // Without letting go.
  forked,    // It held the lock in the parent when the waiter's process was forked.
  untraced,  // Only its id is known.
};

// Where a holder took a lock.
struct lock_site {
  const place* at = nullptr;
  std::size_t inline_depth = 0;  // Which of resolver::source_frames(*at) is meant.
  // The record of the call. If there is none, the history does not reach back that far, and the
  // call was found in the code of the functions on the holder's stack.
  std::optional<sequence_number> sequence;
  std::optional<std::uint64_t> time_ns;
  // A trace holds no arguments. Unless the code names the lock's address, or the holder's whole
  // history leaves no other choice, the call may have been for another lock.
  bool is_certain = false;
};

struct thread_wait {
  thread_info thread;
  wait_kind kind = wait_kind::system_call;
  int number = 0;  // Of the system call.
  bool is_32_bit = false;
  std::optional<int> descriptor;
  pid_t child = 0;           // For wait_kind::child; 0 if any will do.
  bool has_timeout = false;  // Known for a futex only.

  const place* caller = nullptr;  // The innermost place of the program's own; may be null.
  std::size_t inline_depth = 0;

  std::optional<std::uint64_t> since_ns;  // Nothing without time marks.
  std::uint64_t duration_ns = 0;          // Up to the thread's last mark.
  bool began_before_recording = false;    // If so, `since_ns` is when that began.

  std::optional<std::uint64_t> address;  // Of a futex's word, which for a mutex is its own.
  std::string variable;                  // The global that lies there, as "table+0x28"; or empty.

  // Who holds the lock or, for a join, who is to end.
  holder_state state_of_holder = holder_state::unknown;
  thread_info holder;
  // Several if the trace does not tell which, the most likely first.
  std::vector<std::shared_ptr<const lock_site>> taken_at;
};

// Each of these waits, with no timeout, for the thread of the next, and the last for the first's.
using deadlock = std::vector<const thread_wait*>;

// The resolver must outlive it, and what it hands out lasts as long as it does.
class BTS_API wait_graph {
 public:
  // For a session, call checkpoint() first.
  explicit wait_graph(resolver& code);
  wait_graph(wait_graph&&) noexcept;
  wait_graph& operator=(wait_graph&&) noexcept;
  ~wait_graph();

  // Null unless the thread was asleep in a system call when it ended, or when the trace did.
  [[nodiscard]] const thread_wait* of(thread_id thread) const;
  // The waits for locks that the thread holds.
  [[nodiscard]] std::span<const thread_wait* const> held_up_by(thread_id holder) const;
  [[nodiscard]] std::span<const deadlock> deadlocks() const;

 private:
  struct BTS_LOCAL implementation;
  std::unique_ptr<implementation> state_;
};

// The enumerator's name.
BTS_API std::string_view name(wait_kind kind);
BTS_API std::string_view name(holder_state state);

}  // namespace bts
