// SPDX-License-Identifier: MIT
#include "session/unlisted_threads.hpp"

#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>

namespace bts {
namespace {

// One thread may have several sessions, and the kernel can't say which of them an orphan is for.
std::mutex registry_lock;
std::set<const unlisted_threads*> registry;

}  // namespace

unlisted_threads::unlisted_threads(const thread_table& table)
    : table_(table), tracer_tid_(gettid()) {
  const std::scoped_lock locked(registry_lock);
  registry.insert(this);
}

unlisted_threads::~unlisted_threads() {
  const std::scoped_lock locked(registry_lock);
  registry.erase(this);
}

bool unlisted_threads::owns(pid_t tid) const {
  if (newborns_.contains(tid) || stragglers_.contains(tid)) return true;
  const proc_status status(tid);
  if (static_cast<pid_t>(status.number("TracerPid")) != tracer_tid_) return false;
  if (!table_.members_of(static_cast<pid_t>(status.number("Tgid"))).empty()) return true;
  const auto parent = static_cast<pid_t>(status.number("PPid"));
  return std::ranges::any_of(table_.live(), [&](const auto& entry) {
    const thread_state& creator = *entry.second;
    return (creator.calls.awaits_child() || creator.is_left_out()) &&
           (creator.info.pid == parent || (creator.calls.clone_flags() & CLONE_PARENT));
  });
}

// A newborn that dies has run no instruction, and must not hold up the rest of its process.
void unlisted_threads::handle(pid_t tid, int wait_status) {
  const stop_kind kind = classify(wait_status);
  if (stragglers_.erase(tid) != 0) {
    (void)tracee(tid).resume(PTRACE_DETACH, kind == stop_kind::signal ? WSTOPSIG(wait_status) : 0);
  } else if (kind == stop_kind::gone) {
    newborns_.erase(tid);
  } else {
    newborns_[tid] = wait_status;
    if (kind == stop_kind::exiting) (void)tracee(tid).resume(PTRACE_CONT);
  }
}

void unlisted_threads::serve_members_of(pid_t pid) {
  for (const pid_t tid : numbered_entries(proc_path(pid, "task"))) {
    if (table_.find_live(tid) != nullptr) continue;
    if (const auto status = tracee(tid).reap()) handle(tid, *status);
  }
}

std::optional<tracee> unlisted_threads::wait_for_newborn(pid_t tid) {
  tracee task(tid);
  while (!newborns_.contains(tid)) {
    if (!task.peek()) return std::nullopt;
    if (const auto status = task.reap()) handle(tid, *status);
  }
  const int status = newborns_.at(tid);
  if (classify(status) == stop_kind::exiting) return std::nullopt;
  const auto is_alive = task.note_stop(status);
  return is_alive && *is_alive ? std::optional(task) : std::nullopt;
}

// A new thread dies with its creator, but a new process lives on, under another parent.
std::vector<pid_t> unlisted_threads::orphans_of(const thread_state& creator) const {
  if (!creator.calls.awaits_child() || (creator.calls.clone_flags() & CLONE_THREAD)) return {};
  const std::scoped_lock locked(registry_lock);
  std::vector<pid_t> orphans;
  for (const pid_t pid : numbered_entries("/proc")) {
    if (pid == 0 || table_.find_live(pid) != nullptr || stragglers_.contains(pid)) continue;
    const proc_status status(pid);
    if (static_cast<pid_t>(status.number("TracerPid")) != tracer_tid_ || is_zombie(pid)) continue;
    const auto parent = static_cast<pid_t>(status.number("PPid"));
    if (parent != creator.info.pid && !table_.members_of(parent).empty()) continue;
    const auto claims = [&](const unlisted_threads* other) {
      return other != this && other->tracer_tid_ == tracer_tid_ &&
             (other->table_.find_live(pid) != nullptr || other->owns(pid));
    };
    if (std::ranges::none_of(registry, claims)) orphans.push_back(pid);
  }
  return orphans;
}

void unlisted_threads::release_all() {
  for (const auto& [tid, status] : std::exchange(newborns_, {})) stragglers_.insert(tid);
  std::erase_if(stragglers_, [](pid_t tid) { return ptrace(PTRACE_DETACH, tid, 0, 0) == 0; });
}

}  // namespace bts
