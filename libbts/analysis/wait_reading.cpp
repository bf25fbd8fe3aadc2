// SPDX-License-Identifier: MIT
// The kernel knows only that a thread waits on a word. What the word is for shows in the names on
// the stack and, since those may be missing, in how glibc uses it:
//
//   pthread_mutex_t   {lock, count, owner, ...}; a waiter expects `lock` to be 2
//   a robust one, or one that inherits priority: `lock` holds the owner's id, and flags
//   pthread_rwlock_t  {readers, writers, phase futex, writers futex, pad, pad, current writer}
//   pthread_join      waits for a word that holds the thread's id to be cleared
#include "analysis/wait_reading.hpp"

#include <linux/futex.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <functional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <bts/durations.hpp>
#include <bts/evidence.hpp>
#include <bts/system_calls.hpp>

#include "analysis/machinery.hpp"
#include "analysis/resolver_state.hpp"
#include "analysis/unwinder.hpp"
#include "symbols/variable_names.hpp"
#include "x86/system_call.hpp"

namespace bts {
namespace {

using named_wait = std::pair<std::string_view, wait_kind>;

// By the start of the system call's name; the first that fits counts.
constexpr named_wait waits_by_call[] = {{"futex", wait_kind::futex},
                                        {"nanosleep", wait_kind::sleep},
                                        {"clock_nanosleep", wait_kind::sleep},
                                        {"wait", wait_kind::child},
                                        {"read", wait_kind::input},
                                        {"pread", wait_kind::input},
                                        {"recv", wait_kind::input},
                                        {"write", wait_kind::output},
                                        {"pwrite", wait_kind::output},
                                        {"send", wait_kind::output},
                                        {"accept", wait_kind::connection},
                                        {"connect", wait_kind::connection},
                                        {"poll", wait_kind::events},
                                        {"ppoll", wait_kind::events},
                                        {"select", wait_kind::events},
                                        {"pselect", wait_kind::events},
                                        {"_newselect", wait_kind::events},
                                        {"epoll_", wait_kind::events},
                                        {"pause", wait_kind::signal},
                                        {"rt_sigsuspend", wait_kind::signal},
                                        {"rt_sigtimedwait", wait_kind::signal},
                                        {"flock", wait_kind::file_lock},
                                        {"fcntl", wait_kind::file_lock},
                                        {"sem", wait_kind::semaphore}};

// By a part of the name of one of the innermost functions.
constexpr named_wait waits_by_function[] = {{"pthread_mutex_", wait_kind::mutex},
                                            {"lll_lock_wait_private", wait_kind::mutex},
                                            {"Mutex::lock", wait_kind::mutex},
                                            {"pthread_rwlock_", wait_kind::rwlock},
                                            {"RwLock::", wait_kind::rwlock},
                                            {"pthread_cond_", wait_kind::condition},
                                            {"Condvar::", wait_kind::condition},
                                            {"sem_wait", wait_kind::semaphore},
                                            {"sem_timedwait", wait_kind::semaphore},
                                            {"sem_clockwait", wait_kind::semaphore},
                                            {"pthread_barrier_", wait_kind::barrier},
                                            {"nanosleep", wait_kind::sleep},
                                            {"poll", wait_kind::events}};
constexpr std::size_t frames_searched_for_name = 4;

using unwound_frames = std::span<const unwound_frame>;

named_wait wait_named_by(unwound_frames frames) {
  for (const unwound_frame& frame : frames.first(std::min(frames.size(), frames_searched_for_name)))
    for (const named_wait& known : waits_by_function)
      if (name_at(*frame.at).find(known.first) != std::string_view::npos) return known;
  return {{}, wait_kind::futex};
}

// The sequence number after the thread's newest branch; nothing if it holds none.
std::optional<sequence_number> after_last_branch(const history& records) {
  const auto last = std::find_if(records.begin(), records.end(), std::mem_fn(&record::is_branch));
  return last == records.end() ? std::nullopt : std::optional(last.sequence() + 1);
}

bool was_not_done(const timed_syscall& call) {
  return !call.has_returned || was_cut_short(call) || call.result == -EINTR;
}

// A stop ends a call, which the kernel then makes again. This is the first of the calls at the
// thread's end that so make up one wait.
std::optional<timed_syscall> first_attempt(const thread_times& times, sequence_number from) {
  const std::vector<timed_syscall> calls = times.system_calls({from, all_sequences.total});
  const auto first = std::find_if_not(calls.rbegin(), calls.rend(), was_not_done).base();
  return first == calls.end() ? std::nullopt : std::optional(*first);
}

bool was_attached_to(const trace& source, thread_id thread) {
  return std::ranges::any_of(source.events(thread), [](const event& happened) {
    const auto* started = std::get_if<thread_started>(&happened.what);
    return started && started->parent_tid == 0;
  });
}

std::string variable_at(unwound_frames frames, std::uint64_t address) {
  std::vector<const module_info*> tried;
  for (const unwound_frame& frame : frames) {
    const place& at = *frame.at;
    if (!at.elf_address || std::ranges::count(tried, at.module) > 0) continue;
    tried.push_back(at.module);
    const std::uint64_t load_bias = at.address - *at.elf_address;
    if (std::string name = variable_name(*known(at).owner, address - load_bias); !name.empty())
      return name;
  }
  return {};
}

void read_futex(const blocking_call& call, unwound_frames frames, wait_reading& found) {
  const auto [name, named_kind] = wait_named_by(frames);
  const auto operation = static_cast<int>(call.arguments[1]);
  const int command = operation & FUTEX_CMD_MASK;
  const auto expected = static_cast<std::uint32_t>(call.arguments[2]);
  const auto& words = call.futex_words;
  thread_wait& wait = found.wait;
  const bool is_about_futex = named_kind != wait_kind::sleep && named_kind != wait_kind::events;
  wait.kind = is_about_futex ? named_kind : wait_kind::futex;
  wait.address = call.arguments[0];
  wait.variable = variable_at(frames, call.arguments[0]);
  wait.has_timeout = call.arguments[3] != 0;
  found.is_shared = (operation & FUTEX_PRIVATE_FLAG) == 0;

  const auto set_owner = [&](std::uint32_t owner, wait_kind kind, bool is_sure) {
    found.owner = static_cast<pid_t>(owner);
    found.kind_if_owned = kind;
    found.is_owner_sure = is_sure;
  };
  // A thread that leaves pthread_cond_wait takes the mutex again.
  const bool may_be_mutex = name.empty() || name == "pthread_mutex_" || name == "pthread_cond_";
  const bool is_mutex = name == "pthread_mutex_";
  // When a process is killed, the kernel takes a robust mutex from its holder, whom the C library's
  // own field still names.
  const bool has_owner_died = (words[0] & FUTEX_OWNER_DIED) != 0;
  if (command == FUTEX_LOCK_PI || command == FUTEX_LOCK_PI2)
    set_owner(has_owner_died ? words[2] : words[0] & FUTEX_TID_MASK, wait_kind::mutex, true);
  else if (name == "pthread_rwlock_")
    set_owner(words[call.arguments[0] % 8 == 0 ? 4 : 3], wait_kind::rwlock, true);
  else if (name.empty() && found.is_shared && command == FUTEX_WAIT_BITSET &&
           expected <= FUTEX_TID_MASK && (words[0] == expected || words[0] == 0))
    set_owner(expected, wait_kind::join, false);
  else if (may_be_mutex && (words[0] == expected || has_owner_died) &&
           (expected & FUTEX_WAITERS) != 0)
    set_owner(expected & FUTEX_TID_MASK, wait_kind::mutex, is_mutex);
  else if (may_be_mutex && words[0] == expected && expected == 2)
    set_owner(words[2], wait_kind::mutex, is_mutex);
}

wait_kind kind_of_call(std::string_view name, const blocking_call& call, unwound_frames frames) {
  for (const auto& [start, kind] : waits_by_call)
    if (name.starts_with(start)) return kind;
  if (name != "restart_syscall") return wait_kind::system_call;
  // Only a sleep, a poll or a futex is restarted in this way.
  const wait_kind named = wait_named_by(frames).second;
  if (named == wait_kind::sleep || named == wait_kind::events) return named;
  const int command = static_cast<int>(call.arguments[1]) & FUTEX_CMD_MASK;
  const bool fits_futex = (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET) &&
                          call.futex_words[0] == static_cast<std::uint32_t>(call.arguments[2]);
  return fits_futex ? wait_kind::futex : wait_kind::system_call;
}

void read_call(const blocking_call& call, unwound_frames frames, wait_reading& found) {
  thread_wait& wait = found.wait;
  const std::string_view name = system_call_name(call.number, wait.is_32_bit);
  wait.number = call.number;
  wait.kind = kind_of_call(name, call, frames);
  wait.descriptor = descriptor_of(
      {.number = call.number, .is_32_bit = wait.is_32_bit, .arguments = call.arguments});
  if (wait.kind == wait_kind::futex && name != "futex_waitv") read_futex(call, frames, found);
  if (wait.kind == wait_kind::child && name != "waitid")
    wait.child = std::max(static_cast<pid_t>(call.arguments[0]), 0);
  if (name == "waitid" && call.arguments[0] == P_PID)
    wait.child = static_cast<pid_t>(call.arguments[1]);
}

}  // namespace

bool has_exited_alone(const trace& source, thread_id thread) {
  const std::shared_ptr<const saved_stack> stack = last_stack(source, thread);
  return stack && stack->occasion == stack_occasion::exit &&
         system_call_name(static_cast<int>(own_call_number(stack->regs)), stack->is_32_bit) ==
             "exit";
}

std::optional<wait_reading> read_wait(resolver& code, const thread_info& thread) {
  const trace& source = code.source();
  const std::shared_ptr<const saved_stack> stack = last_stack(source, thread.id);
  if (!stack || !stack->call) return std::nullopt;
  const history records = source.records(thread.id);
  const std::optional<sequence_number> last_moved = after_last_branch(records);
  // It has woken since, and its evidence may contradict that of the others.
  if (last_moved > stack->sequence) return std::nullopt;

  wait_reading found{{.thread = thread, .is_32_bit = stack->is_32_bit}};
  thread_wait& wait = found.wait;
  blocking_call call = *stack->call;
  wait.began_before_recording =
      !last_moved && records.range().oldest == 0 && was_attached_to(source, thread.id);
  const thread_times times = times_of(source, thread.id);
  if (const auto first = first_attempt(times, last_moved.value_or(0))) {
    wait.since_ns = first->start_ns;
    if (system_call_name(call.number, wait.is_32_bit) == "restart_syscall")
      call.number = first->number;
  } else if (!times.empty() && last_moved) {
    wait.since_ns = times.time_of(*last_moved - 1).ns;
  }
  if (wait.began_before_recording && !times.empty()) wait.since_ns = times.begin_ns();
  if (wait.since_ns) wait.duration_ns = times.end_ns() - std::min(*wait.since_ns, times.end_ns());

  const std::vector<unwound_frame> frames = unwind(code, thread.id, *stack).frames;
  read_call(call, frames, found);
  for (const unwound_frame& frame : frames) {
    if (starts_main(*frame.at)) break;
    if (const std::optional<std::size_t> depth = own_inline_depth(code, *frame.at)) {
      wait.caller = frame.at;
      wait.inline_depth = *depth;
      break;
    }
  }
  return found;
}

}  // namespace bts
