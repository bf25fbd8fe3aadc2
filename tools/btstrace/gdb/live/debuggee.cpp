// SPDX-License-Identifier: MIT
#include "debuggee.hpp"

#include <algorithm>

#include "support/proc_files.hpp"

namespace bts::gdb {

result<register_file> thread::load_registers() const {
  return register_file(BTS_TRY(tracer().get_registers(tid)), register_set::this_processor,
                       [this] { return tracer().get_vector_state(tid); });
}

std::optional<std::uint64_t> thread::pc() const {
  const auto file = load_registers();
  return file ? std::optional(file->pc()) : std::nullopt;
}

bool thread::is_zombie() const {
  return running && tid == owner->pid && bts::is_zombie(tid);
}

process& debuggee::adopt(session started, bool attached) {
  const pid_t pid = started.pid();
  process& added = processes_[pid] = {.pid = pid,
                                      .tracer = std::make_shared<session>(std::move(started)),
                                      .breakpoints = std::make_shared<breakpoint_table>(),
                                      .attached = attached};
  for (const thread_info& info : added.tracer->threads())
    if (!info.ended && info.pid == pid) add_thread(added, info.tid);
  return added;
}

thread& debuggee::add_thread(process& owner, pid_t tid) {
  const thread_id id = owner.tracer->find_thread(tid).value_or(thread_info{}).id;
  return threads_[tid] = {.owner = &owner, .tid = tid, .id = id};
}

thread& debuggee::add_child(const process& parent, pid_t pid, bool shares_memory) {
  process& child = processes_[pid] = parent;
  child.pid = pid;
  child.unannounced_parent = parent.pid;
  if (!shares_memory) child.breakpoints = std::make_shared<breakpoint_table>();
  return add_thread(child, pid);
}

thread& debuggee::replace_program(process& owner, pid_t former_tid) {
  // To GDB it is the main thread that goes on, whichever made the call.
  const thread* main_thread = find_thread(owner.pid);
  const std::uint64_t buffer_size =
      main_thread != nullptr && main_thread->recorded ? main_thread->recorded->buffer_size() : 0;
  const thread* caller = find_thread(former_tid);
  thread survivor = caller != nullptr ? *caller : add_thread(owner, owner.pid);
  for (const thread* each : threads({owner.pid})) threads_.erase(each->tid);
  owner.breakpoints = std::make_shared<breakpoint_table>();
  owner.storage = {};
  survivor.tid = owner.pid;
  survivor.recorded.reset();
  if (buffer_size != 0)
    survivor.recorded = recording::from_thread_start(*owner.tracer, survivor.id, buffer_size);
  return threads_[owner.pid] = survivor;
}

void debuggee::remove_thread(pid_t tid) {
  const auto removed = threads_.extract(tid);
  if (removed) removed.mapped().tracer().forget(removed.mapped().id);
}

void debuggee::remove_process(pid_t pid) {
  for (const thread* each : threads({pid})) remove_thread(each->tid);
  processes_.erase(pid);
}

process* debuggee::find_process(pid_t pid) {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : &found->second;
}

thread* debuggee::find_thread(pid_t tid) {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : &found->second;
}

std::vector<thread*> debuggee::threads(thread_pattern pattern) {
  std::vector<thread*> found;
  for (auto& [tid, each] : threads_)
    if (pattern.matches(each.owner->pid, tid)) found.push_back(&each);
  // In order of creation, in which GDB numbers them; kernel ids wrap.
  std::ranges::stable_sort(found, {}, &thread::id);
  return found;
}

std::vector<pid_t> debuggee::pids() const {
  std::vector<pid_t> found;
  found.reserve(processes_.size());
  for (const auto& [pid, each] : processes_) found.push_back(pid);
  return found;
}

std::shared_ptr<session> debuggee::session_of(pid_t tid) {
  if (const thread* known = find_thread(tid)) return known->owner->tracer;
  for (const auto& [pid, each] : processes_)
    if (each.tracer->owns(tid)) return each.tracer;
  return nullptr;
}

}  // namespace bts::gdb
