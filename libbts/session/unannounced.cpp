// SPDX-License-Identifier: MIT
// The kernel traces a new child from its birth, but its creator reports it only later: or never,
// if the creator is killed first.
#include <sched.h>

#include <algorithm>

#include "session/tracer.hpp"

namespace bts {
namespace {

bool is_traced_by_this_thread(const proc_status& status) {
  return static_cast<pid_t>(status.number("TracerPid")) == gettid();
}

}  // namespace

std::set<const tracer*>& tracer::tracers_on_this_thread() {
  static thread_local std::set<const tracer*> all;
  return all;
}

bool tracer::owns(pid_t tid) const {
  if (live_.contains(tid) || early_children_.contains(tid)) return true;
  const proc_status status(tid);
  if (!is_traced_by_this_thread(status)) return false;
  const auto process = static_cast<pid_t>(status.number("Tgid"));
  const auto parent = static_cast<pid_t>(status.number("PPid"));
  return std::any_of(live_.begin(), live_.end(), [&](const auto& entry) {
    const thread_state& creator = *entry.second;
    return creator.info.pid == process ||
           (creator.awaits_child &&
            (creator.info.pid == parent || (creator.call_clone_flags & CLONE_PARENT)));
  });
}

// One that dies unannounced has run no instruction, and must not hold up the rest of its process.
void tracer::handle_unannounced(pid_t tid, int wait_status) {
  const stop_kind kind = classify(wait_status);
  early_children_.erase(tid);
  if (kind == stop_kind::exiting) (void)tracee(tid).resume(PTRACE_CONT);
  if (kind != stop_kind::gone) early_children_[tid] = wait_status;
}

void tracer::reap_unannounced(pid_t pid) {
  for (const pid_t tid : numbered_entries(proc_path(pid, "task"))) {
    if (live_.contains(tid)) continue;
    if (const auto status = tracee(tid).reap()) handle_unannounced(tid, *status);
  }
}

// A new thread dies with its creator, but a new process lives on, under another parent.
void tracer::adopt_orphan(thread_state& creator) {
  if (creator.call_clone_flags & CLONE_THREAD) return;
  const auto& tracers = tracers_on_this_thread();
  for (const pid_t pid : numbered_entries("/proc")) {
    if (pid == 0 || live_.contains(pid)) continue;
    const proc_status status(pid);
    if (!is_traced_by_this_thread(status) || is_zombie(pid)) continue;
    const auto parent = live_.find(static_cast<pid_t>(status.number("PPid")));
    const bool has_other_creator =
        parent != live_.end() && parent->second->info.pid != creator.info.pid;
    if (has_other_creator || std::any_of(tracers.begin(), tracers.end(), [&](const tracer* other) {
          return other != this && other->owns(pid);
        })) {
      continue;
    }
    if (thread_state* child = adopt_child(creator, pid)) (void)resume(*child, run_mode::freely, 0);
  }
}

}  // namespace bts
