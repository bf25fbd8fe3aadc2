// SPDX-License-Identifier: MIT
#include "session/lifecycle.hpp"

#include <elf.h>
#include <fnmatch.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstring>

#include "process/launch.hpp"
#include "support/errors.hpp"

namespace bts {
namespace {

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
  return check_headroom();
}

// The path that was given to exec. For a script, or a link, it is not that of the file which runs.
std::string path_given_to_exec(const thread_state& thread) {
  const auto vector = read_whole_file(proc_path(thread.task.tid(), "auxv"));
  const std::size_t word = thread.task.is_32_bit() ? 4 : 8;
  for (std::size_t at = 0; vector && at + 2 * word <= vector->size(); at += 2 * word) {
    std::uint64_t type = 0;
    std::uint64_t address = 0;
    std::memcpy(&type, &(*vector)[at], word);
    std::memcpy(&address, &(*vector)[at + word], word);
    if (type != AT_EXECFN) continue;
    std::array<std::uint8_t, PATH_MAX + 1> text{};
    (void)thread.space->memory.read(address, std::span(text).first(PATH_MAX));
    return reinterpret_cast<const char*>(text.data());
  }
  return {};
}

bool matches_any(const std::vector<std::string>& patterns, const std::string& path) {
  const std::string file_name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), path.c_str(), 0) == 0 ||
           fnmatch(pattern.c_str(), file_name.c_str(), 0) == 0;
  });
}

void clear_breakpoints(const thread_state& parent, const process_memory& copy, pid_t child) {
  if (const auto cleared = parent.space->breakpoints.clear_from(copy); !cleared) {
    parent.tell(notice::level::failure,
                "process " + std::to_string(child) +
                    " keeps a trap of its parent's, and may die of it: " + cleared.error().message);
  }
}

void join_space(thread_state& thread) {
  thread.space->threads.push_back(&thread);
  thread.space->memory.add_thread(thread.task);
}

void leave_space(thread_state& thread) {
  address_space& space = *thread.space;
  std::erase(space.threads, &thread);
  space.memory.remove_thread(thread.task);
  if (space.in_restartable_sequence == &thread) space.in_restartable_sequence = nullptr;
  thread.space.reset();
}

}  // namespace

result<void> lifecycle::launch(const command& program) {
  BTS_TRY(check_options(context_.options));
  const tracee child = BTS_TRY(launch_stopped(program));
  auto adopted = adopt({child}, child.tid(), code_tracker::origin::new_mapping);
  if (!adopted) kill_and_reap(child.tid());
  return adopted;
}

result<void> lifecycle::attach(pid_t pid) {
  BTS_TRY(check_options(context_.options));
  if (const auto leader = proc_status(pid).number("Tgid")) pid = static_cast<pid_t>(leader);
  std::vector<tracee> stopped = BTS_TRY(seize_stopped(pid));
  for (tracee& thread : stopped) {
    if (thread.last_stop() == stop_kind::interrupt && failed_by_being_woken(thread.regs())) {
      restart_unless_handled(thread.edit_regs());
      (void)thread.flush();
    }
  }
  auto adopted = adopt(stopped, pid, code_tracker::origin::running_process);
  if (!adopted) {
    for (tracee& thread : stopped) (void)thread.resume(PTRACE_DETACH);
  }
  return adopted;
}

result<void> lifecycle::record_only(std::vector<std::string> patterns) {
  if (runs_in_place(first_source())) {
    return make_error(
        error_code::unsupported,
        "the " + std::string(name(first_source())) + " source can't leave programs out",
        "use translate or step");
  }
  context_.recorded_programs = std::move(patterns);
  for (const auto& [tid, thread] : table_.live()) decide_on_program(*thread);
  return {};
}

void lifecycle::decide_on_program(thread_state& thread) const {
  const std::vector<std::string>& patterns = context_.recorded_programs;
  if (patterns.empty()) return;
  const pid_t tid = thread.task.tid();
  const bool was_left_out = thread.is_left_out();
  thread.leave_out(!matches_any(patterns, path_given_to_exec(thread)) &&
                   !matches_any(patterns, read_link(proc_path(tid, "exe"))));
  // What a program does to these while it runs natively is not seen.
  if (thread.is_left_out()) {
    thread.process->ignored = 0;
  } else if (was_left_out) {
    thread.process->ignored = proc_status(tid).number("SigIgn", 16) & tracer_signals;
    thread.policy = syscall_policy::inspect(thread.task);
  }
}

source_kind lifecycle::first_source() const {
  const auto members = table_.members_of(first_pid_);
  return members.empty() ? first_source_ : members.front()->info.source;
}

result<void> lifecycle::adopt(const std::vector<tracee>& stopped, pid_t pid,
                              code_tracker::origin code_from) {
  first_pid_ = pid;
  if (context_.options.source != source_kind::automatic) {
    return adopt_with(stopped, context_.options.source, code_from);
  }
  std::string passed_over;
  result<void> adopted;
  for (const source_kind source : all_sources) {
    adopted = adopt_with(stopped, source, code_from);
    if (adopted || is_shortage(adopted.error())) break;
    // The module's two sources can fail for one reason.
    if (passed_over.ends_with(adopted.error().message)) continue;
    passed_over += (passed_over.empty() ? "" : "; ") + adopted.error().message;
  }
  if (!adopted) return adopted;
  const std::string chosen = "using the " + std::string(name(first_source())) + " source";
  if (passed_over.empty()) {
    context_.tell(notice::level::information, chosen + ", which is the fastest");
  } else {
    context_.tell(notice::level::warning, chosen + ": " + passed_over);
    context_.reasons_for_stepping.insert(passed_over);
  }
  return {};
}

result<void> lifecycle::adopt_with(const std::vector<tracee>& stopped, source_kind source,
                                   code_tracker::origin code_from) {
  const pid_t some_tid = stopped.front().tid();
  const auto space = code_.make_space(some_tid, runs_in_place(source));
  if (!space->memory.is_open() && !space->runs_in_place) BTS_TRY(space->memory.open(some_tid));
  const auto process = std::make_shared<traced_process>(
      traced_process{first_pid_, proc_status(some_tid).number("SigIgn", 16) & tracer_signals});

  // Either all threads get this source, or none.
  std::vector<std::unique_ptr<thread_state>> started;
  for (const tracee& task : stopped) {
    auto thread = make_thread(task, first_pid_);
    thread->info.id = thread_id{static_cast<std::uint32_t>(started.size())};
    thread->process = process;
    thread->space = space;
    thread->policy = syscall_policy::inspect(task);
    auto recording = start_recorder(*thread, source);
    if (!recording) {
      for (const auto& earlier : started) earlier->recording->finish(false);
      return recording.error();
    }
    thread->recording = *recording;
    started.push_back(std::move(thread));
  }

  space->code.refresh(some_tid, {}, code_from);
  for (auto& thread : started) {
    (void)thread->task.set_options(!space->runs_in_place);
    enlist(std::move(thread), 0);
  }
  code_.tell_all_code(*space);
  return {};
}

std::unique_ptr<thread_state> lifecycle::make_thread(const tracee& stopped, pid_t pid) const {
  auto thread = std::make_unique<thread_state>(stopped, context_);
  thread->info = {.id = table_.next_id(),
                  .pid = pid,
                  .tid = stopped.tid(),
                  .name = thread_name(stopped.tid()),
                  .is_32_bit = stopped.is_32_bit()};
  return thread;
}

result<std::shared_ptr<recorder>> lifecycle::start_recorder(thread_state& thread,
                                                            source_kind source) const {
  thread.info.source = source;
  if (runs_in_place(source)) return start_module_recorder(thread, source);
  if (source == source_kind::translate) return start_translate_recorder(thread);
  if (context_.options.source == source_kind::automatic) return start_stepping_until_exec(thread);
  return start_step_recorder(thread);
}

thread_state& lifecycle::enlist(std::unique_ptr<thread_state> thread, pid_t parent_tid) {
  thread_state& added = table_.add(std::move(thread));
  join_space(added);
  const thread_state* creator = table_.find_live(parent_tid);
  added.evidence.thread_began(creator ? &creator->evidence : nullptr);
  added.announce();
  // Attaching may have interrupted a call, whose instruction then runs again.
  const std::size_t rewind = will_restart(added.task.regs()) ? system_call_code.size() : 0;
  added.add_event(thread_started{added.task.pc() - rewind, parent_tid});
  news_.watch_ring(added);
  code_events::introduce(added);
  return added;
}

thread_state* lifecycle::adopt_child(thread_state& parent, pid_t tid) {
  if (table_.find_live(tid) != nullptr) return nullptr;  // It was taken for an orphan already.
  const std::optional<tracee> task = unlisted_.wait_for_newborn(tid);
  if (!task) return nullptr;

  const std::uint64_t flags = parent.calls.clone_flags();
  if (!context_.follows_children && !(flags & CLONE_THREAD)) {
    let_go(parent, *task);
    return nullptr;
  }
  auto child = make_thread(*task, flags & CLONE_THREAD ? parent.info.pid : tid);
  child->born_traced = true;
  child->leave_out(parent.is_left_out());
  child->holds_up_parent = flags & CLONE_VFORK;
  child->policy.take_filters_of(parent.policy);
  child->process = parent.process;
  child->space = parent.space;
  if (!(flags & CLONE_THREAD)) {
    child->process = std::make_shared<traced_process>(traced_process{
        .pid = tid, .ignored = parent.process->ignored, .tree = parent.process->tree});
  }
  if (!(flags & CLONE_VM)) copy_space(parent, *child);

  // What made `auto` step the parent need not hold for the child.
  const bool tries_translate =
      context_.options.source == source_kind::automatic && !parent.space->runs_in_place;
  auto recording =
      start_recorder(*child, tries_translate ? source_kind::translate : parent.info.source);
  child->recording = recording ? *recording : *start_step_recorder(*child);
  thread_state& added = enlist(std::move(child), parent.info.tid);
  unlisted_.note_listed(tid);
  if (!recording && recording.error().system_errno != ESRCH) {
    added.give_up(recording.error());
  }
  if (const auto room = check_headroom(); !room) context_.shortage = room.error();
  return &added;
}

void lifecycle::copy_space(const thread_state& parent, thread_state& child) {
  address_space& original = *parent.space;
  code_events::rescan(original);  // So that its children share what has to be saved.
  child.space = code_.make_space(child.info.tid, original.runs_in_place);
  child.space->code.inherit(original.code);
  child.space->unloaded = original.unloaded;
  child.space->system_call_instruction = original.system_call_instruction;
  child.space->memory.add_thread(child.task);
  clear_breakpoints(parent, child.space->memory, child.info.pid);
  child.space->tripwires.inherit(original.tripwires);
}

void lifecycle::let_go(const thread_state& parent, tracee child) {
  if (!(parent.calls.clone_flags() & CLONE_VM) && !parent.space->breakpoints.empty()) {
    process_memory copy;
    (void)copy.open(child.tid());
    copy.add_thread(child);
    clear_breakpoints(parent, copy, child.tid());
  }
  unlisted_.note_listed(child.tid());
  (void)child.resume(PTRACE_DETACH);
  if (child.was_killed()) unlisted_.add_straggler(child.tid());
}

// The old leader vanishes without a status. The kernel names the successor at the exec stop, but a
// thread that is killed during its exec never gets there. So we look for the id that is gone.
thread_state& lifecycle::find_successor(thread_state& leader) {
  if (leader.info.tid != leader.info.pid) return leader;
  for (thread_state* member : table_.members_of(leader.info.pid)) {
    if (member == &leader || !(member->calls.may_execute() || member->is_left_out())) continue;
    if (tgkill(member->info.pid, member->info.tid, 0) == 0 || errno != ESRCH) continue;
    end_thread(leader, {leader.ending.pc, false, 0});
    member->space->memory.remove_thread(member->task);
    table_.make_leader(*member);
    return *member;
  }
  return leader;
}

void lifecycle::enter_new_program(thread_state& thread) {
  const pid_t tid = thread.task.tid();
  thread.calls.note_executed();
  thread.control.note_new_program();
  thread.policy.set_dispatching(false);
  thread.holds_up_parent = false;
  thread.update_name();
  if (thread.is_recorded()) thread.recording->executed();
  if (context_.options.source == source_kind::automatic && thread.space->runs_in_place) {
    try_to_translate(thread);
  }
  leave_space(thread);
  thread.space = code_.make_space(tid, runs_in_place(thread.info.source));
  join_space(thread);
  decide_on_program(thread);
  thread.announce();
  thread.add_event(program_executed{read_link(proc_path(tid, "exe")), thread.task.pc(),
                                    thread.task.is_32_bit()});
  if (!thread.is_left_out()) thread.space->code.refresh(tid);
}

// The module stood in for `translate` only for the sake of the program that is now gone.
void lifecycle::try_to_translate(thread_state& thread) {
  if (!thread.is_recorded()) return;
  news_.unwatch_ring(thread);
  if (const auto translating = switch_to_translate(thread, *thread.recording)) {
    thread.recording = *translating;
    thread.info.source = source_kind::translate;
    (void)thread.task.set_options(true);
  }
  news_.watch_ring(thread);
}

void lifecycle::end_thread(thread_state& thread, const thread_ended& how) {
  if (!how.detached) {
    for (const pid_t orphan : unlisted_.orphans_of(thread)) {
      thread_state* child = adopt_child(thread, orphan);
      if (child != nullptr) (void)child->control.resume(run_mode::freely, 0);
    }
  }
  if (thread.info.pid == first_pid_) first_source_ = thread.info.source;
  news_.unwatch_ring(thread);
  thread.finish_recording();
  thread.add_event(how);
  thread.enter(thread_phase::ended);
  thread.info.ended = true;
  thread.announce();
  table_.retire(thread);
  leave_space(thread);
  news_.notify({thread.info.id, true});
}

}  // namespace bts
