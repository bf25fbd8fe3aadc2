// SPDX-License-Identifier: MIT
#include "ptrace/driver.hpp"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "ptrace/ring_requests.hpp"
#include "ptrace/tracer_options.hpp"
#include "x86/debug_registers.hpp"
#include "x86/vector_state.hpp"

namespace bts::emulation {
namespace {

bool resumes_thread(long request) {
  return request == PTRACE_CONT || request == PTRACE_SYSCALL || request == PTRACE_SINGLESTEP ||
         request == PTRACE_SINGLEBLOCK || request == PTRACE_SYSEMU ||
         request == PTRACE_SYSEMU_SINGLESTEP || request == PTRACE_LISTEN;
}

bool has_vanished(const traced_thread& thread) {
  return tgkill(thread.info.pid, thread.info.tid, 0) < 0 && errno == ESRCH;
}

// After a request that has succeeded: the x87 unit may remember an address in the code cache.
void hide_last_float_instruction(const traced_thread& thread, const ptrace_call& call) {
  if (!thread.space || !thread.space->extension) return;
  iovec state{};
  if (call.request == PTRACE_GETFPREGS) {
    state = {reinterpret_cast<void*>(call.data), sizeof(user_fpregs_struct)};
  } else if (call.request == PTRACE_GETREGSET &&
             (call.address == full_vector_set || call.address == legacy_vector_set)) {
    state = *reinterpret_cast<const iovec*>(call.data);
  }
  if (state.iov_len < sizeof(user_fpregs_struct)) return;
  const std::span read(static_cast<std::uint8_t*>(state.iov_base), state.iov_len);
  set_last_float_instruction(
      read, thread.space->extension->original_address(last_float_instruction(read)));
}

}  // namespace

driven_thread* driver::find(pid_t tid) const {
  const auto found = threads_.find(tid);
  return found == threads_.end() ? nullptr : found->second.get();
}

void driver::remove(pid_t tid, std::uint64_t ring_status) {
  const auto removed = threads_.extract(tid);
  if (!removed) return;
  removed.mapped()->end(ring_status);
  if (tid == removed.mapped()->info.pid || threads_.empty()) context_.spaces.sweep();
}

// Requests.

long driver::request(const ptrace_call& call) {
  if (call.request == PTRACE_ATTACH || call.request == PTRACE_SEIZE) {
    const long attached = kernel_ptrace(call);
    if (attached == 0) remove(call.tid, PTRACE_BTS_EXITED);  // That was an earlier thread.
    return attached;
  }
  driven_thread* thread = find(call.tid);
  if (thread != nullptr && thread->tracer() != gettid()) return kernel_ptrace(call);
  // As in the kernel, a stop counts before it has been waited for.
  if (thread != nullptr && !thread->is_paused() && serve_thread(call.tid)) thread = find(call.tid);
  const long answer = thread ? request_of_driven(*thread, call) : request_of_other(call);
  serve_held();
  return answer;
}

long driver::request_of_driven(driven_thread& thread, const ptrace_call& call) {
  if (call.request == PTRACE_KILL) {
    // Before Linux 5.19, it only resumed a stopped thread with that signal.
    return tgkill(thread.info.pid, call.tid, SIGKILL) == 0 ? 0 : -errno;
  }
  if (call.request == PTRACE_INTERRUPT) {
    const long asked = kernel_ptrace(call);
    if (asked == 0) thread.note_interrupt_wanted();
    return asked;
  }
  if (!thread.is_paused()) return -ESRCH;
  if (resumes_thread(call.request)) return thread.resume(call);
  if (call.request == PTRACE_DETACH) {
    const long detached = thread.detach(call);
    if (detached == 0) remove(call.tid, PTRACE_BTS_DETACHED);
    return detached;
  }
  if (is_ring_request(call.request)) {
    if (thread.feed().ring() == nullptr) return request_of_other(call);
    if (!is_in_ptrace_stop(call.tid)) return -ESRCH;
    if (call.request != PTRACE_BTS_CONFIG) return serve_ring_request(thread.feed(), call);
    ptrace_bts_config config{};
    const long checked = read_config(call, config);
    return checked < 0 ? checked : apply_config(thread, config);
  }
  if (call.request == PTRACE_GETSIGINFO && thread.feigns_group_stop()) return -EINVAL;

  const long answer = kernel_ptrace(call);
  if (answer < 0) return answer;
  if (call.request == PTRACE_POKEUSER && call.address >= debug_register_offset(0)) {
    thread.note_registers_written();
  }
  hide_last_float_instruction(thread, call);
  return answer;
}

long driver::request_of_other(const ptrace_call& call) {
  if (!is_ring_request(call.request)) return kernel_ptrace(call);
  if (call.request == PTRACE_BTS_CONFIG) return configure_first(call);
  return kernel_ptrace({PTRACE_BTS_SIZE, call.tid}) == -EIO ? -ESRCH : kernel_ptrace(call);
}

// The sources come in the order that a session tries them in: `translate`, the module's, `step`.
long driver::configure_first(const ptrace_call& call) {
  if (!is_in_ptrace_stop(call.tid)) return -ESRCH;
  const long size_in_module = kernel_ptrace({PTRACE_BTS_SIZE, call.tid});
  if (size_in_module >= 0) return kernel_ptrace(call);
  const bool has_module = size_in_module == -ESRCH;
  ptrace_bts_config config{};
  if (const long checked = read_config(call, config); checked < 0) return checked;
  if (!(config.flags & PTRACE_BTS_O_ALLOC)) return -EINVAL;
  if (config.size == 0) return 0;

  std::unique_ptr<driven_thread> made;
  driven_thread* thread = find(call.tid);
  if (thread == nullptr) {
    made = std::make_unique<driven_thread>(call.tid, process_of(call.tid), context_);
    thread = made.get();
  }
  const bool is_readable = static_cast<bool>(process_memory().open(call.tid));
  const bool leaves_choice = !(config.flags & (PTRACE_BTS_O_TRAP | PTRACE_BTS_O_HARDWARE));
  if (has_module && !(leaves_choice && (config.flags & PTRACE_BTS_O_TRACE) && is_readable &&
                      thread->is_translatable())) {
    return kernel_ptrace(call);
  }
  if (!is_readable) return -EOPNOTSUPP;
  const long applied = apply_config(*thread, config);
  if (applied > 0 && made) threads_.emplace(call.tid, std::move(made));
  return applied;
}

std::shared_ptr<traced_process> driver::process_of(pid_t tid) const {
  const auto pid = static_cast<pid_t>(proc_status(tid).number("Tgid"));
  for (const auto& [other_tid, other] : threads_) {
    if (other->info.pid == pid) return other->process;
  }
  return std::make_shared<traced_process>(traced_process{.pid = pid});
}

// Statuses.

// A thread that calls exec takes the id of its process, and the old leader vanishes with no status.
driven_thread* driver::find_owner(const child_report& peeked) {
  const pid_t tid = peeked.tid();
  driven_thread* named = find(tid);
  if (named != nullptr && named->info.pid != tid) return named;
  const auto successor = std::ranges::find_if(threads_, [&](const auto& entry) {
    const driven_thread& member = *entry.second;
    return member.info.pid == tid && entry.first != tid && member.may_execute() &&
           has_vanished(member);
  });
  if (successor != threads_.end()) {
    remove(tid, PTRACE_BTS_EXITED);
    auto moved = threads_.extract(successor);
    note_renumbered(moved.key(), tid);
    moved.key() = tid;
    moved.mapped()->renumber(tid);
    return threads_.insert(std::move(moved)).position->second.get();
  }
  if (named == nullptr || !peeked.is_ptrace_stop() || named->tracer() != gettid() ||
      !named->was_replaced(peeked.status())) {
    return named;
  }
  remove(tid, PTRACE_BTS_EXITED);
  return nullptr;
}

driver::claim driver::intercept(const child_report& peeked) {
  if (peeked.tid() == 0 || peeked.info.si_code == CLD_CONTINUED) return claim::none;
  driven_thread* thread = find_owner(peeked);
  if (thread == nullptr) return claim::none;
  if (!peeked.is_ptrace_stop()) {
    remove(peeked.tid(), PTRACE_BTS_EXITED);
    return claim::none;
  }
  if (thread->tracer() != gettid()) return claim::elsewhere;
  if (const child_report stop = reap_stop(peeked.tid()); stop.tid() != 0) thread->serve(stop);
  serve_held();
  return claim::served;
}

bool driver::take_back(const child_report& reaped) {
  driven_thread* thread = find(reaped.tid());
  if (thread == nullptr || !reaped.is_ptrace_stop()) {
    intercept(reaped);
    return false;
  }
  if (thread->tracer() != gettid()) return false;
  thread->serve(reaped);
  serve_held();
  return true;
}

bool driver::serve_thread(pid_t tid) {
  const driven_thread* thread = find(tid);
  if (thread == nullptr) return false;
  child_report peeked = peek_status(tid);
  if (peeked.tid() == 0 && tid != thread->info.pid && thread->may_execute() &&
      has_vanished(*thread)) {
    peeked = peek_status(thread->info.pid);
  }
  return intercept(peeked) == claim::served || find(tid) == nullptr;
}

void driver::serve_held() {
  while (std::exchange(context_.has_held_threads, false)) {
    for (const auto& [tid, thread] : threads_) {
      if (thread->tracer() == gettid()) thread->serve_if_held();
    }
  }
}

// The kernel reports children in a fixed order, in which one that stops often could starve the
// rest, and one whose status nobody takes hides them. Then each has to be asked.
bool driver::serve() {
  constexpr unsigned turn_interval = 16;
  serve_held();
  child_report first;
  kernel_wait({P_ALL, 0, WEXITED | WNOWAIT | WNOHANG | __WALL | __WNOTHREAD}, first);
  if (first.tid() == 0) return false;
  bool served = intercept(first) == claim::served;
  if (served && ++rounds_ % turn_interval != 0) return true;

  std::vector<pid_t> running;
  const pid_t tracer = gettid();
  for (const auto& [tid, thread] : threads_) {
    if (!thread->is_paused() && thread->tracer() == tracer) running.push_back(tid);
  }
  for (const pid_t tid : running) served |= serve_thread(tid);
  return served;
}

std::optional<child_report> driver::take_report(const wait_target& target) {
  auto next = threads_.upper_bound(last_reported_);
  for (std::size_t left = threads_.size(); left > 0; --left, ++next) {
    if (next == threads_.end()) next = threads_.begin();
    driven_thread& thread = *next->second;
    if (!thread.report() || !target.covers(next->first, thread.tracer())) continue;
    // SIGKILL ends a stop, whether or not it has been waited for.
    if (thread.tracer() == gettid() &&
        (!is_in_ptrace_stop(next->first) || peek_status(next->first).tid() != 0)) {
      thread.drop_report();
      continue;
    }
    const child_report found = *thread.report();
    if (target.options & WNOWAIT) return found;
    thread.drop_report();
    last_reported_ = next->first;
    return found;
  }
  return std::nullopt;
}

bool driver::covers_all_running(const wait_target& target) const {
  const pid_t tracer = gettid();
  return std::ranges::all_of(threads_, [&](const auto& entry) {
    const driven_thread& thread = *entry.second;
    return thread.is_paused() || thread.tracer() != tracer || target.covers(entry.first, tracer);
  });
}

bool driver::covers_any_elsewhere(const wait_target& target) const {
  const pid_t tracer = gettid();
  return std::ranges::any_of(threads_, [&](const auto& entry) {
    return entry.second->tracer() != tracer && target.covers(entry.first, entry.second->tracer());
  });
}

bool driver::has_running_threads() const {
  const pid_t tracer = gettid();
  return std::ranges::any_of(threads_, [&](const auto& entry) {
    return !entry.second->is_paused() && entry.second->tracer() == tracer;
  });
}

void driver::keep_rings_up() {
  for (const auto& [tid, thread] : threads_) thread->feed().keep_up();
}

void driver::abandon_threads() {
  std::vector<pid_t> own;
  for (const auto& [tid, thread] : threads_) {
    if (thread->tracer() == gettid()) own.push_back(tid);
  }
  for (const pid_t tid : own) {
    find(tid)->abandon();
    remove(tid, PTRACE_BTS_DETACHED);
  }
}

}  // namespace bts::emulation
