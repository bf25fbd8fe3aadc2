// SPDX-License-Identifier: MIT
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "session/tracer.hpp"
#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {
namespace {

// Stopped between two instructions, with no signal in hand.
bool is_at_rest(const thread_state& thread) {
  return thread.is_paused() && thread.reported_signal == 0;
}

// Leaves nothing of ours in the process. `threads` are all at rest.
void clean_up(const std::vector<thread_state*>& threads) {
  address_space& space = *threads.front()->space;
  const auto helper = std::find_if(threads.begin(), threads.end(), [](const thread_state* thread) {
    return thread->is_paused() && !thread->call;
  });
  if (helper != threads.end()) (void)(*helper)->restore_ignored_signals();
  // The parent of a vfork child still uses the space.
  if (space.threads.size() > threads.size()) return;
  space.breakpoints.clear_from(space.memory);
  if (space.extension && helper != threads.end()) space.extension->withdraw(**helper);
}

// A thread that was let go first can kill the others, by exit or exec, before their turn. They then
// stop once more or become zombies, and either would hold up the process for ever.
void release_dying(std::vector<pid_t> tids) {
  const auto released = [](pid_t tid) {
    if (static_cast<pid_t>(proc_status(tid).number("TracerPid")) != gettid()) return true;
    if (tracee(tid).resume(PTRACE_DETACH)) return true;
    const auto status = tracee(tid).reap();
    return status && !WIFSTOPPED(*status);
  };
  for (std::erase_if(tids, released); !tids.empty(); std::erase_if(tids, released)) usleep(100);
}

}  // namespace

std::vector<thread_state*> tracer::threads_of(pid_t pid) const {
  std::vector<thread_state*> members;
  for (const auto& [tid, thread] : live_) {
    if (thread->info.pid == pid) members.push_back(thread);
  }
  return members;
}

// Threads are served in turn and never waited for singly, since one may depend on another.
result<void> tracer::bring_to_rest(pid_t pid) {
  for (unsigned idle_rounds = 0;;) {
    bool done = true;
    bool progressed = false;
    const std::vector<thread_state*> members = threads_of(pid);
    for (thread_state* thread : members) {
      if (thread->info.ended) continue;
      if (const auto status = thread->task.reap()) {
        BTS_TRY(handle(thread->task.tid(), *status));
        progressed = true;
        continue;
      }
      const bool lingering_leader = thread->state == thread_state::phase::exiting &&
                                    thread->info.tid == pid && members.size() > 1;
      if (is_at_rest(*thread) || lingering_leader) continue;
      done = false;
      if (thread->is_paused()) BTS_TRY(resume(*thread, run_mode::freely, thread->reported_signal));
      if (!thread->interrupt_wanted) BTS_TRY(interrupt(*thread));
    }
    if (done && !progressed) return {};
    idle_rounds = progressed ? 0 : idle_rounds + 1;
    if (!progressed) reap_unannounced(pid);
    if (!progressed) usleep(std::min(idle_rounds, 1000U));
  }
}

result<void> tracer::detach(pid_t pid) {
  if (threads_of(pid).empty()) {
    return make_error(error_code::not_found, "process " + std::to_string(pid) + " is not traced");
  }
  BTS_TRY(bring_to_rest(pid));
  const std::vector<thread_state*> threads = threads_of(pid);
  if (threads.empty()) return {};

  rescan_code(*threads.front()->space);
  for (thread_state* thread : threads) {
    if (!thread->is_paused()) continue;
    if (thread->is_recorded()) thread->recording->before_diversion();
    thread->final_pc = thread->task.regs().rip;
    thread->info.name = thread_name(thread->info.tid);
  }
  clean_up(threads);
  std::vector<pid_t> dying;
  for (thread_state* thread : threads) {
    const bool paused = thread->is_paused();
    if (!thread->loaded_watchpoints.empty()) (void)watchpoint_set().load_into(thread->task);
    (void)thread->shield.reveal(thread->task);
    thread->shield.release(pid, thread->info.tid);
    end_thread(*thread, {thread->final_pc, true, 0});
    if (paused && !thread->task.resume(PTRACE_DETACH)) dying.push_back(thread->task.tid());
  }
  release_dying(std::move(dying));
  return {};
}

// Newest first: a parent in vfork can't stop before its child is let go.
result<void> tracer::detach_all() {
  while (!finished()) {
    const auto newest = std::find_if(threads_.rbegin(), threads_.rend(),
                                     [](const auto& entry) { return !entry.second->info.ended; });
    BTS_TRY(detach(newest->second->info.pid));
  }
  return {};
}

void tracer::kill_all() {
  while (!finished()) {
    for (const auto& [tid, thread] : live_) kill(thread->info.pid, SIGKILL);
    if (!wait_once()) return;
  }
}

tracer::tracer(session_options settings) : options_(std::move(settings)) {
  tracers_on_this_thread().insert(this);
}

tracer::~tracer() {
  // What the caller passed in may be gone by now.
  options_.on_notice = nullptr;
  options_.on_code_change = nullptr;
  if (launched_) {
    kill_all();
  } else {
    (void)detach_all();
  }
  tracers_on_this_thread().erase(this);
}

}  // namespace bts
