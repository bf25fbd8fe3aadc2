// SPDX-License-Identifier: MIT
#include "session/detacher.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <functional>

namespace bts {
namespace {

// A child of vfork that runs natively nearly always calls exec at once.
constexpr std::chrono::seconds patience_for_vfork{1};

// Stopped between two instructions, with no signal in hand.
bool is_at_rest(const thread_state& thread) {
  return thread.is_paused() && thread.control.reported_signal() == 0 &&
         !thread.catcher.is_at_entry();
}

bool sleeps_in_vfork(const thread_state& thread) {
  return thread.phase() == thread_phase::in_call && thread.calls.vfork_child() != 0;
}

// Resumes a paused thread with the signal that it has in hand. Any other is left alone.
result<void> let_run(thread_state& thread) {
  if (!thread.is_paused()) return {};
  return thread.control.resume(run_mode::freely, thread.control.reported_signal());
}

// Its own signal is still to be delivered, but not one of the source's traps.
void pause_stranded(thread_state& thread) {
  const tracee& task = thread.task;
  const bool has_signal = task.last_stop() == stop_kind::signal && !task.faulted();
  thread.control.pause(stop_reason::interrupted, has_signal ? task.signal_info().si_signo : 0);
}

// `threads` are all those of a process, at rest.
result<void> clean_up(const std::vector<thread_state*>& threads) {
  address_space& space = *threads.front()->space;
  // After a vfork, another process that we go on tracing shares the space, and what is in it. A
  // trap that stays there would kill this one, but a child soon leaves by exec.
  const bool is_shared = space.threads.size() > threads.size();
  if (!is_shared || (space.runs_in_place && !threads.front()->holds_up_parent)) {
    BTS_TRY(space.breakpoints.remove_all());
  }
  const auto helper = std::ranges::find_if(threads, [](const thread_state* thread) {
    return thread->is_paused() && !thread->calls.is_in_call();
  });
  if (helper == threads.end()) return {};
  (void)(*helper)->restore_ignored_signals();
  if (space.extension && !is_shared) space.extension->withdraw(**helper);
  return {};
}

// A thread that was let go first can kill the others, by exit or exec, before their turn. They then
// stop once more or become zombies, and either would hold up the process for ever.
void release_dying(std::vector<pid_t> tids) {
  const auto released = [](pid_t tid) {
    if (static_cast<pid_t>(proc_status(tid).number("TracerPid")) != gettid()) return true;
    if (ptrace(PTRACE_DETACH, tid, 0, 0) == 0) return true;
    const auto status = tracee(tid).reap();
    return status && !WIFSTOPPED(*status);
  };
  for (std::erase_if(tids, released); !tids.empty(); std::erase_if(tids, released)) usleep(100);
}

}  // namespace

result<void> detacher::detach(pid_t pid) {
  BTS_TRY(table_.require_process(pid));
  put_off_.erase(pid);
  if (BTS_TRY(bring_to_rest(pid))) {
    BTS_TRY(release(pid));
    return complete_put_off();
  }
  put_off_.insert(pid);
  for (thread_state* thread : table_.members_of(pid)) BTS_TRY(let_run(*thread));
  return {};
}

// Newest first, so that a child of vfork goes before its parent.
result<void> detacher::detach_all() {
  while (!table_.live().empty()) {
    // Detaching one may bring others in, and so it takes rounds.
    std::vector<std::pair<bool, thread_id>> order;
    order.reserve(table_.live().size());
    for (const auto& [tid, thread] : table_.live())
      order.emplace_back(thread->holds_up_parent, thread->info.id);
    std::ranges::sort(order, std::greater());
    const thread_id next_to_come = table_.next_id();
    for (const auto& [holds_up_parent, id] : order) {
      if (table_.next_id() != next_to_come) break;
      const thread_state* thread = table_.find(id);
      if (thread == nullptr || thread->info.ended) continue;
      if (thread->holds_up_parent) BTS_TRY(thread->space->breakpoints.remove_all());
      BTS_TRY(detach(thread->info.pid));
    }
  }
  unlisted_.release_all();
  return {};
}

handled detacher::follow_up(std::optional<stop> stopped) {
  if (put_off_.empty()) return stopped;
  if (stopped && stopped->reason != stop_reason::exited && put_off_.contains(stopped->pid)) {
    for (const pid_t tid : {stopped->tid, stopped->child}) {
      if (thread_state* thread = table_.find_live(tid)) BTS_TRY(let_run(*thread));
    }
    stopped.reset();
  }
  BTS_TRY(complete_put_off());
  return stopped;
}

result<void> detacher::complete_put_off() {
  std::erase_if(put_off_, [&](pid_t pid) { return table_.members_of(pid).empty(); });
  const auto ready =
      std::ranges::find_if(put_off_, [&](pid_t pid) { return !waits_for_traced_child(pid); });
  return ready == put_off_.end() ? result<void>() : detach(*ready);
}

bool detacher::waits_for_traced_child(pid_t pid) const {
  return std::ranges::any_of(table_.members_of(pid), [&](const thread_state* thread) {
    if (!sleeps_in_vfork(*thread)) return false;
    const thread_state* child = table_.find_live(thread->calls.vfork_child());
    return child != nullptr && child->holds_up_parent && child->phase() != thread_phase::exiting;
  });
}

// Threads are served in turn and never waited for singly, since one may depend on another.
result<bool> detacher::bring_to_rest(pid_t pid) {
  const auto patience_over = std::chrono::steady_clock::now() + patience_for_vfork;
  for (unsigned idle_rounds = 0; !waits_for_traced_child(pid);) {
    bool done = true;
    bool progressed = false;
    const auto listed = table_.members_of(pid);
    const std::vector members(listed.begin(), listed.end());
    for (thread_state* thread : members) {
      if (thread->info.ended) continue;
      if (const auto status = thread->task.reap()) {
        BTS_TRY(stops_.handle(thread->task.tid(), *status));
        progressed = true;
        continue;
      }
      if (thread->is_stranded()) pause_stranded(*thread);
      // A leader that has ended gives its status only after all the other threads.
      const bool lingers =
          thread->phase() == thread_phase::exiting && thread->info.tid == pid && members.size() > 1;
      const bool straggles =
          sleeps_in_vfork(*thread) && std::chrono::steady_clock::now() > patience_over;
      if (is_at_rest(*thread) || lingers || straggles) continue;
      done = false;
      BTS_TRY(let_run(*thread));
      if (!thread->control.is_interrupt_wanted()) BTS_TRY(thread->control.interrupt());
    }
    if (done && !progressed) return true;
    idle_rounds = progressed ? 0 : idle_rounds + 1;
    if (progressed) continue;
    unlisted_.serve_members_of(pid);
    usleep(std::min(idle_rounds, 1000U));
  }
  return false;
}

result<void> detacher::release(pid_t pid) {
  const auto listed = table_.members_of(pid);
  const std::vector threads(listed.begin(), listed.end());
  if (threads.empty()) return {};
  code_events::rescan(*threads.front()->space);
  for (thread_state* thread : threads) {
    if (thread->phase() == thread_phase::exiting) continue;
    if (thread->is_recorded()) thread->recording->before_diversion();
    if (thread->is_paused() && !thread->is_left_out()) {
      thread->evidence.save_stack(stack_occasion::detach, *thread->recording);
    }
    thread->ending.pc = thread->task.pc();
    thread->update_name();
  }
  BTS_TRY(clean_up(threads));

  std::vector<pid_t> dying;
  for (thread_state* thread : threads) {
    if (sleeps_in_vfork(*thread)) unlisted_.add_straggler(thread->info.tid);
    const bool is_stopped = thread->is_paused();
    if (is_stopped) {
      thread->control.unload_watchpoints();
      (void)thread->shield.reveal(thread->task);
      thread->shield.release(pid, thread->info.tid);
    }
    life_.end_thread(*thread, {thread->ending.pc, true, 0});
    if (!is_stopped) continue;
    BTS_TRY(thread->task.resume(PTRACE_DETACH));
    if (thread->task.was_killed()) dying.push_back(thread->task.tid());
  }
  release_dying(std::move(dying));
  return {};
}

}  // namespace bts
