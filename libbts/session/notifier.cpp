// SPDX-License-Identifier: MIT
#include "session/notifier.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include <array>

#include "support/errors.hpp"

namespace bts {
namespace {

// A ring's descriptor is tagged with the id of its thread.
constexpr std::uint64_t not_a_ring = ~std::uint64_t{0};

}  // namespace

bool notifier::add_to_poll_set(int descriptor, std::uint64_t tag) {
  if (!poll_set_) poll_set_ = unique_fd(epoll_create1(EPOLL_CLOEXEC));
  epoll_event wanted{EPOLLIN, {.u64 = tag}};
  return poll_set_ && epoll_ctl(poll_set_.get(), EPOLL_CTL_ADD, descriptor, &wanted) == 0;
}

result<int> notifier::descriptor() {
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
  if (!child_signals_ || !add_to_poll_set(child_signals_.get(), not_a_ring) ||
      !add_to_poll_set(wakeup_.get(), not_a_ring)) {
    const error failure = errno_error("can't create a descriptor to poll");
    child_signals_.reset();
    return failure;
  }
  set_statuses_may_wait(true);
  return poll_set_.get();
}

void notifier::consume_child_signals() const {
  signalfd_siginfo consumed;
  while (child_signals_ && read(child_signals_.get(), &consumed, sizeof consumed) > 0) {
  }
}

void notifier::set_statuses_may_wait(bool may_wait) {
  statuses_may_wait_ = may_wait;
  update_wakeup();
}

void notifier::update_wakeup() const {
  if (!wakeup_) return;
  eventfd_t count = 0;
  if (statuses_may_wait_ || !queue_.empty()) {
    eventfd_write(wakeup_.get(), 1);
  } else {
    eventfd_read(wakeup_.get(), &count);
  }
}

void notifier::watch_ring(const thread_state& thread) {
  const int ring = thread.recording->descriptor();
  if (ring < 0 || thread.options.watermark == 0) return;
  if (add_to_poll_set(ring, static_cast<std::uint64_t>(thread.info.id))) return;
  thread.tell(
      notice::level::warning,
      errno_error("can't watch the ring of thread " + std::to_string(thread.info.tid)).text());
}

void notifier::unwatch_ring(const thread_state& thread) const {
  const int ring = thread.recording->descriptor();
  if (ring >= 0 && poll_set_) epoll_ctl(poll_set_.get(), EPOLL_CTL_DEL, ring, nullptr);
}

void notifier::notify(notification news) {
  if (!news.ended && !at_watermark_.insert(news.thread).second) return;
  queue_.push_back(news);
  update_wakeup();
}

std::vector<notification> notifier::take() {
  std::array<epoll_event, 64> ready;
  const int count = poll_set_ ? epoll_wait(poll_set_.get(), ready.data(), ready.size(), 0) : 0;
  for (int i = 0; i < count; ++i) {
    if (ready[i].data.u64 == not_a_ring) continue;
    const thread_state& thread = *table_.find(static_cast<thread_id>(ready[i].data.u64));
    if (thread.recording->take_watermark()) notify({thread.info.id, false});
  }
  at_watermark_.clear();
  auto taken = std::exchange(queue_, {});
  update_wakeup();
  return taken;
}

}  // namespace bts
