// SPDX-License-Identifier: MIT
#include <sched.h>

#include "process/launch.hpp"
#include "session/tracer.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

result<std::shared_ptr<recorder>> start_recorder(traced_thread& thread, source_kind source) {
  thread.info.source = source;
  if (runs_in_place(source)) return start_module_recorder(thread, source);
  if (source == source_kind::translate) return start_translate_recorder(thread);
  return start_step_recorder(thread);
}

result<void> check_options(const session_options& options) {
  if (options.ring_records == 0 || options.ring_records > max_ring_records) {
    return make_error(error_code::limit_exceeded,
                      "a ring can't hold " + std::to_string(options.ring_records) + " records",
                      "ask for 1 to " + std::to_string(max_ring_records));
  }
  if (options.code_cache_bytes < (64U << 10) || options.code_cache_bytes > (1U << 30)) {
    return make_error(
        error_code::limit_exceeded,
        "a code cache can't have " + std::to_string(options.code_cache_bytes) + " bytes",
        "ask for 64 KiB to 1 GiB");
  }
  return {};
}

void leave_space(thread_state& thread) {
  std::erase(thread.space->threads, &thread);
  if (thread.space->in_restartable_sequence == &thread) {
    thread.space->in_restartable_sequence = nullptr;
  }
  thread.space.reset();
}

}  // namespace

result<void> tracer::launch(const command& program) {
  BTS_TRY(check_options(options_));
  const tracee child = BTS_TRY(launch_stopped(program));
  auto adopted = adopt({child}, child.tid());
  if (!adopted) kill_and_reap(child.tid());
  launched_ = true;
  return adopted;
}

result<void> tracer::attach(pid_t pid) {
  BTS_TRY(check_options(options_));
  if (const auto leader = proc_status(pid).number("Tgid")) pid = static_cast<pid_t>(leader);
  std::vector<tracee> stopped = BTS_TRY(seize_stopped(pid));
  for (tracee& thread : stopped) {
    if (thread.last_stop() == stop_kind::interrupt && restart_unless_handled(thread)) {
      (void)thread.flush();
    }
  }
  auto adopted = adopt(stopped, pid);
  if (!adopted) {
    for (tracee& thread : stopped) (void)thread.resume(PTRACE_DETACH);
  }
  return adopted;
}

result<void> tracer::adopt(const std::vector<tracee>& stopped, pid_t pid) {
  pid_ = pid;
  if (options_.source != source_kind::automatic) return adopt_with(stopped, options_.source);
  std::string passed_over;
  result<void> adopted;
  for (const source_kind source : all_sources) {
    adopted = adopt_with(stopped, source);
    if (adopted) break;
    // The module's two sources can fail for one reason.
    if (passed_over.ends_with(adopted.error().message)) continue;
    passed_over += (passed_over.empty() ? "" : "; ") + adopted.error().message;
  }
  if (adopted && options_.on_notice) {
    const std::string chosen = "using the " + std::string(name(source_)) + " source";
    options_.on_notice(passed_over.empty()
                           ? notice{notice::level::information, chosen + ", which is the fastest"}
                           : notice{notice::level::warning, chosen + ": " + passed_over});
  }
  return adopted;
}

result<void> tracer::adopt_with(const std::vector<tracee>& stopped, source_kind source) {
  const pid_t some_tid = stopped.front().tid();
  const auto space = make_space(some_tid, source);
  if (!space->memory.is_open() && !runs_in_place(source)) BTS_TRY(space->memory.open(some_tid));
  const auto process = std::make_shared<traced_process>(
      traced_process{pid_, proc_status(some_tid).number("SigIgn", 16) & tracer_signals});

  std::vector<std::unique_ptr<thread_state>> started;
  for (const tracee& task : stopped) {
    auto thread = make_thread(task, pid_);
    thread->info.id = thread_id{next_id_ + static_cast<std::uint32_t>(started.size())};
    thread->process = process;
    thread->space = space;
    thread->policy = call_policy::inspect(task.tid());
    auto recording = start_recorder(*thread, source);
    if (!recording) {
      for (const auto& earlier : started) earlier->recording->finish(false);
      return recording.error();
    }
    thread->recording = *recording;
    started.push_back(std::move(thread));
  }

  source_ = source;
  space->code.refresh(some_tid);
  for (auto& thread : started) {
    (void)thread->task.set_options(!runs_in_place(source));
    announce_code(enlist(std::move(thread), 0));
  }
  for (const auto& mapping : space->code.mappings()) {
    tell_code_change(*space, {0, mapping->start, mapping->end, mapping});
  }
  return {};
}

std::unique_ptr<thread_state> tracer::make_thread(const tracee& stopped, pid_t pid) const {
  auto thread = std::make_unique<thread_state>(stopped, options_);
  thread->info = {.id = thread_id{next_id_},
                  .pid = pid,
                  .tid = stopped.tid(),
                  .name = thread_name(stopped.tid()),
                  .is_32_bit = stopped.is_32_bit()};
  return thread;
}

thread_state& tracer::enlist(std::unique_ptr<thread_state> thread, pid_t parent_tid) {
  thread_state& added = *thread;
  ++next_id_;
  threads_[added.info.id] = std::move(thread);
  live_[added.info.tid] = &added;
  added.space->threads.push_back(&added);
  added.announce();
  // Attaching may have interrupted a call, whose two-byte instruction then runs again.
  const registers& regs = added.task.regs();
  added.add_event(thread_started{regs.rip - (will_restart(regs) ? 2 : 0), parent_tid});
  watch_ring(added);
  return added;
}

// Returns the child paused, or null if it died before its first stop.
thread_state* tracer::adopt_child(thread_state& parent, pid_t tid) {
  if (live_.contains(tid)) return nullptr;  // Taken for an orphan already.
  tracee task(tid);
  std::optional<int> status;
  if (const auto early = early_children_.extract(tid)) status = early.mapped();
  while (!status && task.peek()) status = task.reap();
  if (!status) return nullptr;
  if (const stop_kind kind = classify(*status);
      kind == stop_kind::gone || kind == stop_kind::exiting) {
    handle_unannounced(tid, *status);
    return nullptr;
  }
  const bool alive = task.note_stop(*status) && task.last_stop() != stop_kind::exiting;

  const std::uint64_t flags = parent.call_clone_flags;
  auto child = make_thread(task, flags & CLONE_THREAD ? parent.info.pid : tid);
  child->born_traced = true;
  child->policy = parent.policy;
  child->process = parent.process;
  child->space = parent.space;
  if (!(flags & CLONE_THREAD)) {
    child->process = std::make_shared<traced_process>(traced_process{tid, parent.process->ignored});
  }
  if (!(flags & CLONE_VM)) {
    rescan_code(*parent.space);  // So that its children share what has to be saved.
    child->space = make_space(tid, source_);
    child->space->code.inherit(parent.space->code);
    child->space->unloaded = parent.space->unloaded;
    parent.space->breakpoints.clear_from(child->space->memory);
  }

  auto recording = start_recorder(*child, source_);
  child->recording = recording ? *recording : *start_step_recorder(*child);
  thread_state& added = enlist(std::move(child), parent.info.tid);
  announce_code(added);
  if (!recording && alive) added.give_up(recording.error());
  if (alive) return &added;
  added.state = thread_state::phase::exiting;
  (void)added.task.resume(PTRACE_CONT);
  return nullptr;
}

void tracer::enter_new_program(thread_state& thread) {
  const pid_t tid = thread.task.tid();
  leave_space(thread);
  thread.space = make_space(tid, source_);
  thread.space->threads.push_back(&thread);
  thread.loaded_watchpoints = {};
  thread.passed_breakpoint = {};
  thread.info.name = thread_name(tid);
  if (thread.is_recorded()) thread.recording->executed();
  thread.announce();
  thread.add_event(program_executed{read_link(proc_path(tid, "exe")), thread.task.regs().rip,
                                    thread.task.is_32_bit()});
  thread.space->code.refresh(tid);
}

void tracer::end_thread(thread_state& thread, const thread_ended& how) {
  if (std::exchange(thread.awaits_child, false) && !how.detached) adopt_orphan(thread);
  unwatch_ring(thread);
  thread.finish_recording();
  thread.add_event(how);
  thread.state = thread_state::phase::ended;
  thread.info.ended = true;
  thread.announce();
  live_.erase(thread.task.tid());
  leave_space(thread);
  notify({thread.info.id, true});
}

result<thread_state*> tracer::live_thread(pid_t tid) const {
  const auto found = live_.find(tid);
  if (found != live_.end()) return found->second;
  return make_error(error_code::not_found, "thread " + std::to_string(tid) + " is not traced");
}

result<thread_state*> tracer::paused_thread(pid_t tid) const {
  thread_state* thread = BTS_TRY(live_thread(tid));
  if (thread->is_paused()) return thread;
  return make_error(error_code::not_stopped, "thread " + std::to_string(tid) + " is running",
                    "interrupt it and wait for its stop");
}

const thread_state* tracer::find(thread_id thread) const {
  const auto found = threads_.find(thread);
  return found == threads_.end() ? nullptr : found->second.get();
}

void tracer::checkpoint() {
  std::set<address_space*> spaces;
  for (const auto& [tid, thread] : live_) {
    if (spaces.insert(thread->space.get()).second) rescan_code(*thread->space);
    if (thread->is_recorded()) thread->recording->flush();
    std::string name = thread_name(tid);
    if (name.empty() || name == thread->info.name) continue;
    thread->info.name = std::move(name);
    thread->announce();
  }
}

void tracer::forget(thread_id thread) {
  const auto found = threads_.find(thread);
  if (found != threads_.end() && found->second->info.ended) threads_.erase(found);
}

}  // namespace bts
