// SPDX-License-Identifier: MIT
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <chrono>

#include "session/tracer.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

constexpr std::uint64_t not_a_ring = ~std::uint64_t{0};

// The child that has a status, which is left in place. 0 if there is none, -1 on an error.
pid_t peek_any_child(int flags) {
  siginfo_t info{};
  if (waitid(P_ALL, 0, &info, WEXITED | WNOWAIT | __WALL | __WNOTHREAD | flags) < 0) return -1;
  return info.si_pid;
}

bool add_to_poll_set(unique_fd& set, int descriptor, std::uint64_t tag) {
  if (!set) set = unique_fd(epoll_create1(EPOLL_CLOEXEC));
  epoll_event wanted{EPOLLIN, {.u64 = tag}};
  return set && epoll_ctl(set.get(), EPOLL_CTL_ADD, descriptor, &wanted) == 0;
}

}  // namespace

std::optional<std::pair<pid_t, int>> tracer::reap_in_turn() {
  auto next = live_.upper_bound(last_in_turn_);
  for (std::size_t asked = 0; asked < live_.size(); ++asked, ++next) {
    if (next == live_.end()) next = live_.begin();
    if (const auto status = next->second->task.reap()) {
      last_in_turn_ = next->first;
      return std::pair(next->first, *status);
    }
  }
  return std::nullopt;
}

// The kernel reports children in a fixed order, in which a thread that stops often could starve
// the rest. So now and then, and whenever another's child is in the way, each is asked in turn.
std::optional<std::pair<pid_t, int>> tracer::reap_ready() {
  constexpr unsigned turn_interval = 16;
  const pid_t tid = peek_any_child(WNOHANG);
  if (tid <= 0) return std::nullopt;
  if (!live_.contains(tid) || ++waits_ % turn_interval == 0) {
    if (const auto ready = reap_in_turn()) return ready;
    for (const auto& [pid, thread] : live_) {
      if (pid == thread->info.pid && thread->state == thread_state::phase::exiting)
        reap_unannounced(pid);
    }
    if (!owns(tid)) return std::nullopt;
  }
  const auto status = tracee(tid).reap();
  if (status && live_.contains(tid)) return std::pair(tid, *status);
  if (status) handle_unannounced(tid, *status);
  return reap_ready();
}

bool tracer::attend_last_handled() {
  const auto found = live_.find(last_handled_);
  return found != live_.end() && found->second->is_recorded() && found->second->recording->attend();
}

handled tracer::wait_once() {
  if (finished()) return make_error(error_code::not_found, "no traced thread is left to wait for");
  // Stops and questions come in bursts, and waking a processor from idle takes longer than serving
  // one.
  using clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds eager_time{200};
  const clock::time_point began = clock::now();
  do {
    if (const auto ready = reap_ready()) return handle(ready->first, ready->second);
    if (attend_last_handled()) return std::nullopt;
    sched_yield();
    if (attend_last_handled()) return std::nullopt;
  } while (clock::now() - began < eager_time);

  for (unsigned idle_rounds = 0;; ++idle_rounds) {
    if (const auto ready = reap_ready()) return handle(ready->first, ready->second);
    const pid_t tid = peek_any_child(0);
    if (tid < 0 && errno == EINTR) return std::nullopt;
    if (tid < 0) return errno_error("can't wait for the traced threads");
    // As long as the status of a stranger is pending, the wait above does not block.
    if (!live_.contains(tid) && usleep(std::min(idle_rounds, 1000U)) < 0) return std::nullopt;
  }
}

handled tracer::poll() {
  constexpr unsigned most_statuses = 256;
  signalfd_siginfo consumed;
  while (child_signals_ && read(child_signals_.get(), &consumed, sizeof consumed) > 0) {
  }
  handled outcome = std::nullopt;
  statuses_may_wait_ = true;
  for (unsigned count = 0; count < most_statuses && outcome && !*outcome; ++count) {
    const auto ready = reap_ready();
    statuses_may_wait_ = ready.has_value();
    if (!ready) break;
    outcome = handle(ready->first, ready->second);
  }
  update_wakeup();
  return outcome;
}

result<int> tracer::descriptor() {
  if (child_signals_) return poll_set_.get();
  sigset_t signals;
  pthread_sigmask(SIG_BLOCK, nullptr, &signals);
  if (!sigismember(&signals, SIGCHLD)) {
    return make_error(error_code::invalid_argument, "SIGCHLD is not blocked",
                      "block it in every thread before asking for the descriptor");
  }
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  wakeup_ = unique_fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (wakeup_) child_signals_ = unique_fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!child_signals_ || !add_to_poll_set(poll_set_, child_signals_.get(), not_a_ring) ||
      !add_to_poll_set(poll_set_, wakeup_.get(), not_a_ring)) {
    const error failure = errno_error("can't create a descriptor to poll");
    child_signals_.reset();
    return failure;
  }
  statuses_may_wait_ = true;
  update_wakeup();
  return poll_set_.get();
}

void tracer::update_wakeup() {
  if (!wakeup_) return;
  eventfd_t count = 0;
  if (statuses_may_wait_ || !notifications_.empty()) {
    eventfd_write(wakeup_.get(), 1);
  } else {
    eventfd_read(wakeup_.get(), &count);
  }
}

void tracer::watch_ring(thread_state& thread) {
  const int ring = thread.recording->descriptor();
  if (ring < 0 || options_.watermark == 0) return;
  if (!add_to_poll_set(poll_set_, ring, static_cast<std::uint64_t>(thread.info.id))) {
    thread.tell(
        notice::level::warning,
        errno_error("can't watch the ring of thread " + std::to_string(thread.info.tid)).text());
  }
}

void tracer::unwatch_ring(thread_state& thread) {
  const int ring = thread.recording->descriptor();
  if (ring >= 0 && poll_set_) epoll_ctl(poll_set_.get(), EPOLL_CTL_DEL, ring, nullptr);
}

void tracer::notify(notification news) {
  if (!news.ended && !at_watermark_.insert(news.thread).second) return;
  notifications_.push_back(news);
  update_wakeup();
}

std::vector<notification> tracer::take_notifications() {
  std::array<epoll_event, 64> ready;
  const int count = poll_set_ ? epoll_wait(poll_set_.get(), ready.data(), ready.size(), 0) : 0;
  for (int i = 0; i < count; ++i) {
    if (ready[i].data.u64 == not_a_ring) continue;
    thread_state& thread = *threads_.at(static_cast<thread_id>(ready[i].data.u64));
    if (thread.recording->take_watermark()) notify({thread.info.id, false});
  }
  at_watermark_.clear();
  auto taken = std::exchange(notifications_, {});
  update_wakeup();
  return taken;
}

}  // namespace bts
