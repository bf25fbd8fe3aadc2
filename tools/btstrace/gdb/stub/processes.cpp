// SPDX-License-Identifier: MIT
// Starting, attaching to and leaving processes.
#include "gdb/target/proc_files.hpp"
#include "messages.hpp"
#include "stub.hpp"

namespace bts::gdb {
namespace {

thread* take_in(workspace& shared, session started, bool attached) {
  const pid_t pid = shared.target.adopt(std::move(started), attached).pid;
  const auto threads = shared.target.threads({pid});
  for (thread* each : threads) each->record_from_start = shared.record_from_start;
  thread* first = threads.front();
  first->last_report = {.pid = pid, .tid = first->tid, .signal = attached ? 0 : SIGTRAP};
  return first;
}

// GDB says only that running or attaching failed, so the reason goes to standard error as well.
result<thread*> explained(result<thread*> started) {
  if (!started) tool::fail(started.error());
  return started;
}

}  // namespace

result<thread*> workspace::launch(std::vector<std::string> arguments) {
  return take_in(*this, BTS_TRY(starter.launch(std::move(arguments))), false);
}

result<thread*> workspace::attach(pid_t pid) {
  const bool was_stopped = scheduler_state(pid) == 'T';
  thread* first = take_in(*this, BTS_TRY(starter.attach(pid)), true);
  first->owner->needs_sigcont = was_stopped;
  return first;
}

stub::reply stub::serve(const request::run& asked) {
  const thread& first = *BTS_TRY(explained(shared_.launch(asked.arguments)));
  select(first);
  knows_general_registers_ = false;
  return stop_reply(*first.last_report);
}

stub::reply stub::serve(const request::attach& asked) {
  const thread& first = *BTS_TRY(explained(shared_.attach(asked.pid)));
  select(first);
  knows_general_registers_ = false;
  if (!control_.policy.non_stop) return stop_reply(*first.last_report);
  // GDB takes the threads to be running, and stops those that it wants stopped.
  const resume_action run_on{.threads = {.pid = first.owner->pid}};
  control_.resume({&run_on, 1});
  return "OK";
}

result<pid_t> stub::named_or_selected(pid_t pid) {
  if (pid == 0) return BTS_TRY(thread_of_selected_process())->owner->pid;
  return pid;
}

stub::reply stub::serve(const request::detach& asked) {
  const pid_t pid = BTS_TRY(named_or_selected(asked.pid));
  BTS_TRY(control_.detach(pid));
  return "OK";
}

stub::reply stub::serve(const request::kill& asked) {
  // Without the multiprocess extension, GDB makes up the process id.
  const pid_t pid = BTS_TRY(named_or_selected(multiprocess_ ? asked.pid : 0));
  BTS_TRY(control_.kill(pid));
  return "OK";
}

stub::reply stub::serve(const request::kill_all&) {
  for (const pid_t pid : target_.pids()) static_cast<void>(control_.kill(pid));
  return std::nullopt;
}

stub::reply stub::serve(const request::was_attached& asked) {
  const process* found = target_.find_process(BTS_TRY(named_or_selected(asked.pid)));
  return found != nullptr && found->attached ? "1" : "0";
}

stub::reply stub::serve(const request::set_variable& asked) {
  shared_.starter.set_variable(asked.assignment);
  return "OK";
}

stub::reply stub::serve(const request::unset_variable& asked) {
  shared_.starter.unset_variable(asked.name);
  return "OK";
}

stub::reply stub::serve(const request::reset_variables&) {
  shared_.starter.reset_environment();
  return "OK";
}

stub::reply stub::serve(const request::set_directory& asked) {
  shared_.starter.directory = asked.path;
  return "OK";
}

stub::reply stub::serve(const request::disable_randomization& asked) {
  shared_.starter.randomizes_addresses = !asked.on;
  return "OK";
}

}  // namespace bts::gdb
