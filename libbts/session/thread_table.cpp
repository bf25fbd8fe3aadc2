// SPDX-License-Identifier: MIT
#include "session/thread_table.hpp"

#include "support/errors.hpp"

namespace bts {

thread_state& thread_table::add(std::unique_ptr<thread_state> thread) {
  thread_state& added = *(all_[thread_id{next_id_++}] = std::move(thread));
  live_[added.info.tid] = &added;
  processes_[added.info.pid].push_back(&added);
  return added;
}

void thread_table::make_leader(thread_state& thread) {
  live_.erase(thread.info.tid);
  thread.task.renumber(thread.info.pid);
  thread.info.tid = thread.info.pid;
  live_[thread.info.tid] = &thread;
}

void thread_table::retire(thread_state& thread) {
  ended_.emplace(thread.info.tid, thread.info.id);
  live_.erase(thread.info.tid);
  std::vector<thread_state*>& members = processes_[thread.info.pid];
  std::erase(members, &thread);
  if (members.empty()) processes_.erase(thread.info.pid);
}

void thread_table::forget(thread_id thread) {
  const thread_state* found = find(thread);
  if (found == nullptr || !found->info.ended) return;
  ended_.erase({found->info.tid, thread});
  all_.erase(thread);
}

thread_state* thread_table::find(thread_id thread) const {
  const auto found = all_.find(thread);
  return found == all_.end() ? nullptr : found->second.get();
}

thread_state* thread_table::find_live(pid_t tid) const {
  const auto found = live_.find(tid);
  return found == live_.end() ? nullptr : found->second;
}

thread_state* thread_table::find_newest(pid_t tid) const {
  if (thread_state* live = find_live(tid)) return live;
  auto later = ended_.upper_bound({tid, next_id()});
  if (later == ended_.begin()) return nullptr;
  const auto& [ended_tid, id] = *std::prev(later);
  return ended_tid == tid ? find(id) : nullptr;
}

result<thread_state*> thread_table::require_live(pid_t tid) const {
  if (thread_state* thread = find_live(tid)) return thread;
  return not_traced(tid);
}

result<thread_state*> thread_table::require_paused(pid_t tid) const {
  thread_state* thread = BTS_TRY(require_live(tid));
  if (thread->is_paused()) return thread;
  return make_error(error_code::not_stopped, "thread " + std::to_string(tid) + " is running",
                    "interrupt it and wait for its stop");
}

std::span<thread_state* const> thread_table::members_of(pid_t pid) const {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return {};
  return found->second;
}

result<void> thread_table::require_process(pid_t pid) const {
  if (processes_.contains(pid)) return {};
  return make_error(error_code::not_found, "process " + std::to_string(pid) + " is not traced");
}

error not_traced(pid_t tid) {
  return make_error(error_code::not_found, "thread " + std::to_string(tid) + " is not traced");
}

}  // namespace bts
