// SPDX-License-Identifier: MIT
#include "ptrace/waiting.hpp"

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <vector>

#include "process/eagerness.hpp"
#include "ptrace/driver_access.hpp"

namespace bts::emulation {
namespace {

using wait_clock = std::chrono::steady_clock;
using std::chrono::microseconds;

// Stops come in bursts, and waking a processor from idle takes longer than serving one.
constexpr microseconds eager_time{200};
// For how long a wait that must not block goes on serving such a burst.
constexpr microseconds longest_burst{10'000};
constexpr microseconds longest_nap{1000};

// How long a wait has had nothing to do.
class idleness {
 public:
  void note(bool has_served) {
    if (has_served) since_ = wait_clock::now();
    ever_served_ |= has_served;
  }
  // Where others want the processor, that ends the burst.
  void yield() {
    if (!yield_unless_crowded()) since_ = std::min(since_, wait_clock::now() - eager_time);
  }
  [[nodiscard]] bool is_in_burst() const { return wait_clock::now() - since_ < eager_time; }
  [[nodiscard]] bool may_linger() const {
    return ever_served_ && is_in_burst() && age() < longest_burst;
  }
  [[nodiscard]] wait_clock::duration age() const { return wait_clock::now() - began_; }
  [[nodiscard]] microseconds nap() const {
    const auto idle = std::chrono::duration_cast<microseconds>(wait_clock::now() - since_);
    return std::min(idle / 4, longest_nap);
  }

 private:
  wait_clock::time_point began_ = wait_clock::now();
  wait_clock::time_point since_ = began_;
  bool ever_served_ = false;
};

// Lets the caller's signals in for a while. Not SIGCHLD: each of our stops raises it, and a real
// wait is not ended by the SIGCHLD of a stop that it is going to report.
class signal_window {
 public:
  explicit signal_window(const signal_block& blocked) {
    sigset_t open = blocked.before();
    sigaddset(&open, SIGCHLD);
    pthread_sigmask(SIG_SETMASK, &open, &closed_);
  }
  signal_window(const signal_window&) = delete;
  signal_window& operator=(const signal_window&) = delete;
  ~signal_window() { pthread_sigmask(SIG_SETMASK, &closed_, nullptr); }

 private:
  sigset_t closed_{};
};

// Delivers the signals that have come meanwhile. False if one of them ends a wait with EINTR.
bool deliver_pending_signals(const signal_block& blocked) {
  sigset_t pending;
  sigpending(&pending);
  sigdelset(&pending, SIGCHLD);
  bool has_any = false;
  for (int number = 1; number < NSIG; ++number) {
    if (sigismember(&pending, number) != 1 || sigismember(&blocked.before(), number) == 1) continue;
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    const bool is_handled = action.sa_handler != SIG_DFL && action.sa_handler != SIG_IGN;
    if (is_handled && !(action.sa_flags & SA_RESTART)) return false;
    has_any = true;
  }
  if (has_any) const signal_window open(blocked);
  return true;
}

struct wait_round {
  std::optional<long> answer;
  bool has_served = false;
  std::optional<wait_target> may_block_on;
};

// A blocking wait must end at the next stop of any running thread, and at nothing that stays.
std::optional<wait_target> target_to_block_on(const driver_access& threads,
                                              const wait_target& target) {
  if (threads->covers_any_elsewhere(target)) return std::nullopt;
  if (threads->covers_all_running(target)) return target.with(WNOWAIT);
  const wait_target any_child{P_ALL, 0, target.options | WEXITED | WNOWAIT | __WALL};
  child_report pending;
  kernel_wait(any_child.with(WNOHANG), pending);
  return pending.tid() == 0 ? std::optional(any_child) : std::nullopt;
}

wait_round try_to_wait(const signal_block& blocked, const wait_target& target, bool is_idle,
                       child_report& found) {
  const driver_access threads(blocked);
  const bool has_served = threads->serve();
  // The kernel checks the arguments, and whether there is such a child.
  child_report peeked;
  if (const long failure = kernel_wait(target.with(WNOWAIT | WNOHANG), peeked)) return {failure};
  const driver::claim claimed = threads->intercept(peeked);
  if (peeked.tid() != 0 && claimed == driver::claim::none) {
    const wait_target that_one{P_PID, static_cast<id_t>(peeked.tid()), target.options | WNOHANG};
    const bool is_there = kernel_wait(that_one, found) == 0 && found.tid() != 0;
    const bool is_ours =
        target.options & WNOWAIT ? threads->intercept(found) != claimed : threads->take_back(found);
    if (is_there && !is_ours) return {0};
    found = {};
    return {.has_served = true};
  }
  if (const auto report = threads->take_report(target)) {
    found = *report;
    return {0};
  }
  if (has_served || claimed == driver::claim::served) return {.has_served = true};
  if (!is_idle || claimed == driver::claim::elsewhere) return {};
  return {.may_block_on = target_to_block_on(threads, target)};
}

timespec as_timespec(microseconds time) {
  return {time.count() / 1'000'000, time.count() % 1'000'000 * 1000};
}

}  // namespace

long wait_for_child(const wait_target& target, child_report& found) {
  const signal_block blocked;
  for (idleness idle;;) {
    const wait_round round = try_to_wait(blocked, target, !idle.is_in_burst(), found);
    if (round.answer) return *round.answer;
    idle.note(round.has_served);
    if ((target.options & WNOHANG) && !idle.may_linger()) return 0;
    if (!(target.options & WNOHANG) && !deliver_pending_signals(blocked)) return -EINTR;
    if (round.may_block_on) {
      const signal_window open(blocked);
      child_report woken_by;
      if (kernel_wait(*round.may_block_on, woken_by) == -EINTR) return -EINTR;
    } else if (!idle.is_in_burst()) {
      usleep(idle.nap().count());
    } else if (!round.has_served) {
      idle.yield();
    }
  }
}

// No descriptor tells of a ptrace stop, so while threads run this looks again and again.
long wait_for_descriptors(std::span<pollfd> descriptors, int timeout_ms) {
  std::vector<pollfd> others(descriptors.begin(), descriptors.end());
  bool has_rings = false;
  for (pollfd& each : others) {
    if (!request_ring::is_descriptor(each.fd)) continue;
    each.fd = -1;
    has_rings = true;
  }
  const signal_block blocked;
  for (idleness idle;;) {
    bool must_look_again = has_rings;
    {
      const driver_access threads(blocked);
      idle.note(threads->serve());
      if (has_rings) threads->keep_rings_up();
      must_look_again |= threads->has_running_threads();
    }
    long rings_ready = 0;
    for (std::size_t i = 0; i < others.size(); ++i) {
      pollfd& asked = descriptors[i];
      const bool is_ring = asked.fd != others[i].fd;
      asked.revents = is_ring ? request_ring::poll_events(asked.fd) & (asked.events | POLLHUP) : 0;
      rings_ready += asked.revents != 0;
    }

    std::optional<microseconds> left;
    if (timeout_ms >= 0) {
      left = std::chrono::duration_cast<microseconds>(std::chrono::milliseconds(timeout_ms) -
                                                      idle.age());
      left = std::max(*left, microseconds::zero());
    }
    std::optional<microseconds> nap = left;
    if (must_look_again) nap = std::min(idle.nap(), left.value_or(longest_nap));
    if (rings_ready > 0 || idle.may_linger()) nap = microseconds::zero();
    timespec patience = as_timespec(nap.value_or(microseconds::zero()));
    const std::uint64_t mask =
        rings_ready > 0 || idle.may_linger() ? 0 : as_word(&blocked.before());
    const long ready = blocking_call(SYS_ppoll, as_word(others.data()), others.size(),
                                     nap ? as_word(&patience) : 0, mask, sizeof(signal_set));
    if (ready < 0) return ready;
    for (std::size_t i = 0; i < others.size(); ++i) descriptors[i].revents |= others[i].revents;
    if (ready + rings_ready > 0 || left == microseconds::zero()) return ready + rings_ready;
    if (idle.may_linger()) idle.yield();
  }
}

}  // namespace bts::emulation
