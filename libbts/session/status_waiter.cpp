// SPDX-License-Identifier: MIT
#include "session/status_waiter.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "process/eagerness.hpp"
#include "support/errors.hpp"
#include "support/monotonic.hpp"

namespace bts {
namespace {

// A search through so many costs about as much as asking one thread.
constexpr std::size_t few_threads = 32;

// The child that has a status, which is left in place. 0 if there is none, -1 on an error.
pid_t peek_any_child(int flags) {
  siginfo_t info{};
  if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL | __WNOTHREAD | flags) < 0) return -1;
  return info.si_pid;
}

}  // namespace

std::optional<reaped_status> status_waiter::reap_in_turn(std::size_t most_threads) {
  const auto& live = table_.live();
  auto next = live.upper_bound(last_in_turn_);
  for (std::size_t left = std::min(most_threads, live.size()); left > 0; --left, ++next) {
    if (next == live.end()) next = live.begin();
    last_in_turn_ = next->first;
    if (const auto status = next->second->task.reap()) return reaped_status{next->first, *status};
  }
  return std::nullopt;
}

void status_waiter::note_served(pid_t tid) {
  const auto place = std::find(last_served_.begin(), last_served_.end() - 1, tid);
  *place = tid;
  std::rotate(last_served_.begin(), place, place + 1);
}

std::optional<reaped_status> status_waiter::reap_ready() {
  const auto ready = table_.live().size() > few_threads ? reap_cheaply() : std::nullopt;
  return ready ? ready : search();
}

std::optional<reaped_status> status_waiter::reap_cheaply() {
  constexpr std::uint64_t pause_per_search = 8;
  constexpr std::uint64_t longest_pause_ns = 1'000'000;
  const auto& live = table_.live();
  if (live.size() <= few_threads) return search();
  if (are_others_busy_) {
    if (const auto ready = reap_in_turn(live.size() / few_threads)) return ready;
  }
  if (const std::uint64_t began_ns = monotonic_ns();
      are_others_busy_ || began_ns >= next_search_ns_) {
    const auto ready = search();
    const std::uint64_t ended_ns = monotonic_ns();
    are_others_busy_ = ready && std::ranges::count(last_served_, ready->tid) == 0;
    next_search_ns_ =
        ended_ns + std::min(pause_per_search * (ended_ns - began_ns), longest_pause_ns);
    if (ready) return ready;
  }
  const auto& [first, second, third] = last_served_;
  for (const pid_t tid : {first, second, third, live.rbegin()->first}) {
    if (!live.contains(tid)) continue;
    if (const auto status = tracee(tid).reap()) return reaped_status{tid, *status};
  }
  return std::nullopt;
}

std::optional<reaped_status> status_waiter::search() {
  // The kernel reports children in a fixed order, in which a thread that stops often could starve
  // the rest. So every so often the next few in turn are asked first.
  constexpr unsigned turn_interval = 16;
  for (;;) {
    const pid_t tid = peek_any_child(WNOHANG);
    if (tid <= 0) return std::nullopt;
    if (table_.find_live(tid) != nullptr) {
      if (++waits_ % turn_interval == 0) {
        if (const auto ready = reap_in_turn(turn_interval)) return ready;
      }
      if (const auto status = tracee(tid).reap()) return reaped_status{tid, *status};
    } else if (!unlisted_.owns(tid)) {
      break;
    } else if (const auto status = tracee(tid).reap()) {
      unlisted_.handle(tid, *status);
    }
  }

  // The status of a child that is not ours hides all behind it, so each thread has to be asked.
  if (const auto ready = reap_in_turn(SIZE_MAX)) return ready;
  for (const auto& [tid, thread] : table_.live()) {
    if (tid == thread->info.pid && thread->phase() == thread_phase::exiting) {
      unlisted_.serve_members_of(tid);
    }
  }
  return std::nullopt;
}

bool status_waiter::attend_last_served() {
  thread_state* thread = table_.find_live(last_served_.front());
  const bool has_answered =
      thread != nullptr && thread->is_recorded() && thread->triggers().attend(*thread);
  answers_ += has_answered;
  return has_answered;
}

// A thread that has just been answered is on another processor, and often asks again in less time
// than it takes to look for statuses. Every few answers, those come first all the same.
bool status_waiter::attend_again() {
  constexpr unsigned answers_per_look = 8;
  constexpr std::uint64_t patience_ns = 10'000;
  if (answers_ % answers_per_look == 0) return false;
  for (const std::uint64_t began_ns = monotonic_ns(); monotonic_ns() - began_ns < patience_ns;)
    if (attend_last_served()) return true;
  answers_ = 0;
  return false;
}

result<std::optional<reaped_status>> status_waiter::wait() {
  if (attend_again()) return std::nullopt;
  // Stops and questions come in bursts, and waking a processor from idle takes longer than serving
  // one.
  using clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds eager_time{200};
  const clock::time_point began = clock::now();
  do {
    if (const auto ready = reap_cheaply()) return ready;
    if (attend_last_served()) return std::nullopt;
    if (!yield_unless_crowded()) break;
    if (attend_last_served()) return std::nullopt;
  } while (clock::now() - began < eager_time);

  for (unsigned idle_rounds = 0;; ++idle_rounds) {
    const pid_t tid = peek_any_child(0);
    if (tid < 0 && errno == EINTR) return std::nullopt;
    if (tid < 0) return errno_error("can't wait for the traced threads");
    const bool is_listed = table_.find_live(tid) != nullptr;
    if (const auto status = is_listed ? tracee(tid).reap() : std::nullopt)
      return reaped_status{tid, *status};
    if (const auto ready = search()) return ready;
    // As long as the status of a stranger is pending, the wait above does not block.
    if (!is_listed && !unlisted_.owns(tid) && usleep(std::min(idle_rounds, 1000U)) < 0)
      return std::nullopt;
  }
}

}  // namespace bts
