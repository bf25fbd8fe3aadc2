// SPDX-License-Identifier: MIT
#include "process/signal_shield.hpp"

#include <unistd.h>

#include <algorithm>

namespace bts {
namespace {

auto find_signal(std::vector<siginfo_t>& list, int number) {
  return std::find_if(list.begin(), list.end(),
                      [&](const siginfo_t& info) { return info.si_signo == number; });
}

}  // namespace

bool sent_by_tracer(const siginfo_t& info) {
  // A sender outside the thread's PID namespace shows as 0.
  return (info.si_code == SI_USER || info.si_code == SI_TKILL) &&
         (info.si_pid == getpid() || info.si_pid == 0);
}

result<void> signal_shield::hide(const tracee& thread, signal_set signals) {
  if ((signals | deferred_ | hidden_ | added_) == 0) return {};
  if (!blocked_) blocked_ = BTS_TRY(thread.blocked_signals()) | hidden_;
  const signal_set to_hide = *blocked_ & signals;
  const signal_set to_add = deferred_ & ~*blocked_;
  if (to_hide != hidden_ || to_add != added_) {
    BTS_TRY(thread.set_blocked_signals((*blocked_ & ~to_hide) | to_add));
  }
  hidden_ = to_hide;
  added_ = to_add;
  return {};
}

result<void> signal_shield::reveal(const tracee& thread) {
  deferred_ = 0;
  BTS_TRY(hide(thread, 0));
  blocked_.reset();
  return {};
}

void signal_shield::hold(const siginfo_t& info) {
  // Like the kernel, keep the first of each.
  if (find_signal(held_, info.si_signo) == held_.end()) held_.push_back(info);
}

void signal_shield::release(pid_t pid, pid_t tid) {
  for (const siginfo_t& info : std::exchange(held_, {})) {
    if (info.si_code == SI_TKILL || is_fault(info)) {
      tgkill(pid, tid, info.si_signo);
    } else {
      kill(pid, info.si_signo);
    }
    if (const auto stale = find_signal(released_, info.si_signo); stale != released_.end()) {
      released_.erase(stale);
    }
    released_.push_back(info);
  }
}

result<void> signal_shield::recognise(tracee& thread) {
  const auto original = find_signal(released_, thread.signal_info().si_signo);
  if (original == released_.end() || !sent_by_tracer(thread.signal_info())) return {};
  BTS_TRY(thread.set_signal_info(*original));
  released_.erase(original);
  return {};
}

}  // namespace bts
