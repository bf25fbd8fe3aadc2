// SPDX-License-Identifier: MIT
#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include <bts/evidence.hpp>
#include <bts/waits.hpp>

#include "analysis/lock_finder.hpp"
#include "analysis/wait_reading.hpp"

namespace bts {
namespace {

// Threads by the ids that they call themselves. Those repeat between containers, and over time.
class thread_directory {
 public:
  explicit thread_directory(const trace& source) : source_(source) {
    for (thread_info& thread : source.threads()) {
      const auto stack = last_stack(source, thread.id);
      const pid_t own_id = stack && stack->inner_tid != 0 ? stack->inner_tid : thread.tid;
      threads_.emplace(own_id, std::move(thread));
    }
  }

  // Fills in the holder, if the owner that the futex names is to be believed.
  void find_holder(wait_reading& found) const {
    thread_wait& wait = found.wait;
    if (found.owner <= 0) return;
    const auto process = process_of(source_, wait.thread.id);
    const pid_t parent = process ? process->parent_pid : 0;
    if (const thread_info* own = find(found.owner, wait.thread.pid)) {
      wait.holder = *own;
      wait.state_of_holder = state_of(*own);
    } else if (!found.is_owner_sure) {
      return;
    } else if (const thread_info* other = find(found.owner, found.is_shared ? 0 : parent)) {
      wait.holder = *other;
      wait.state_of_holder = found.is_shared ? state_of(*other) : holder_state::forked;
    } else {
      wait.holder.tid = found.owner;
      wait.state_of_holder = holder_state::untraced;
    }
    wait.kind = found.kind_if_owned;
  }

 private:
  // The newest in that process or, for 0, in any.
  [[nodiscard]] const thread_info* find(pid_t own_id, pid_t pid) const {
    const thread_info* newest = nullptr;
    for (auto [next, end] = threads_.equal_range(own_id); next != end; ++next)
      if (pid == 0 || next->second.pid == pid) newest = &next->second;
    return newest;
  }

  [[nodiscard]] holder_state state_of(const thread_info& thread) const {
    return has_exited_alone(source_, thread.id) ? holder_state::exited : holder_state::present;
  }

  const trace& source_;
  std::multimap<pid_t, thread_info> threads_;
};

}  // namespace

struct wait_graph::implementation {
  void find_lock_sites(resolver& code) {
    std::map<thread_id, lock_finder> finders;
    for (auto& [thread, wait] : waits) {
      const bool has_holder = wait.state_of_holder == holder_state::present ||
                              wait.state_of_holder == holder_state::exited;
      if (!has_holder || wait.kind == wait_kind::join) continue;
      const thread_id holder = wait.holder.id;
      wait.taken_at = finders.try_emplace(holder, code, holder).first->second.find(wait);
      by_holder[holder].push_back(&wait);
    }
  }

  // A thread waits for one other at most, so a path either ends or runs into a cycle.
  void find_deadlocks() {
    std::map<const thread_wait*, const thread_wait*> reached_from;
    for (const auto& [thread, start] : waits) {
      const thread_wait* next = &start;
      while (next && reached_from.try_emplace(next, &start).second) next = blocker_of(*next);
      if (!next || reached_from[next] != &start) continue;
      deadlock& cycle = deadlocks.emplace_back();
      for (; cycle.empty() || next != cycle.front(); next = blocker_of(*next))
        cycle.push_back(next);
    }
  }

  [[nodiscard]] const thread_wait* blocker_of(const thread_wait& wait) const {
    if (wait.has_timeout || wait.state_of_holder != holder_state::present) return nullptr;
    const auto found = waits.find(wait.holder.id);
    return found == waits.end() ? nullptr : &found->second;
  }

  std::map<thread_id, thread_wait> waits;
  std::map<thread_id, std::vector<const thread_wait*>> by_holder;
  std::vector<deadlock> deadlocks;
};

wait_graph::wait_graph(resolver& code) : state_(std::make_unique<implementation>()) {
  const thread_directory directory(code.source());
  for (const thread_info& thread : code.source().threads()) {
    std::optional<wait_reading> found = read_wait(code, thread);
    if (!found) continue;
    directory.find_holder(*found);
    state_->waits.emplace(thread.id, std::move(found->wait));
  }
  state_->find_lock_sites(code);
  state_->find_deadlocks();
}

wait_graph::wait_graph(wait_graph&&) noexcept = default;
wait_graph& wait_graph::operator=(wait_graph&&) noexcept = default;
wait_graph::~wait_graph() = default;

const thread_wait* wait_graph::of(thread_id thread) const {
  const auto found = state_->waits.find(thread);
  return found == state_->waits.end() ? nullptr : &found->second;
}

std::span<const thread_wait* const> wait_graph::held_up_by(thread_id holder) const {
  const auto found = state_->by_holder.find(holder);
  if (found == state_->by_holder.end()) return {};
  return found->second;
}

std::span<const deadlock> wait_graph::deadlocks() const {
  return state_->deadlocks;
}

std::string_view name(wait_kind kind) {
  constexpr std::array names{
      "system_call", "futex", "mutex", "rwlock", "condition",  "semaphore", "barrier", "join",
      "child",       "sleep", "input", "output", "connection", "events",    "signal",  "file_lock"};
  static_assert(names.size() == static_cast<std::size_t>(wait_kind::file_lock) + 1);
  return names[static_cast<std::size_t>(kind)];
}

std::string_view name(holder_state state) {
  constexpr std::array names{"unknown", "present", "exited", "forked", "untraced"};
  static_assert(names.size() == static_cast<std::size_t>(holder_state::untraced) + 1);
  return names[static_cast<std::size_t>(state)];
}

}  // namespace bts
