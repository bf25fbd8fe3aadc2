// SPDX-License-Identifier: MIT
#include "process/launch.hpp"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <set>

#include "process/permission.hpp"
#include "support/errors.hpp"
#include "support/proc_files.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

// Waits to be seized, then runs the program, or sends back why it can't.
[[noreturn]] void run_child(const command& program, char* const* arguments,
                            char* const* environment, int channel) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(read(channel, &go, 1)) == 1) {
    // session::descriptor() makes the caller block SIGCHLD, which the program would inherit.
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_UNBLOCK, &child_signal, nullptr);
    if (program.prepare_child) program.prepare_child();
    execvpe(arguments[0], arguments, environment);
    const int cause = errno;
    send(channel, &cause, sizeof cause, MSG_NOSIGNAL);
  }
  _exit(127);
}

int wait_for(pid_t pid) {
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, __WALL));
  return status;
}

int signal_to_pass(int status) {
  return classify(status) == stop_kind::signal ? WSTOPSIG(status) : 0;
}

error launch_failure(const std::string& name, int channel) {
  int cause = 0;
  if (recv(channel, &cause, sizeof cause, MSG_DONTWAIT) != sizeof cause) {
    return make_error(error_code::system, name + " was killed before it started");
  }
  error failure = errno_error("can't run " + name, cause);
  failure.code = error_code::cannot_execute;
  return failure;
}

// Lets a seized child run to the first instruction of its program.
result<void> run_to_program(tracee& child, const std::string& name, int channel) {
  for (bool executed = false;;) {
    const int status = wait_for(child.tid());
    const stop_kind kind = classify(status);
    if (kind == stop_kind::gone) return launch_failure(name, channel);
    if (kind == stop_kind::system_call) {
      BTS_TRY(check_ptrace_is_complete(child.tid()));
      if (BTS_TRY(child.note_stop(status))) return {};
    }
    executed |= kind == stop_kind::exec;
    const auto request = kind == stop_kind::group_stop ? PTRACE_LISTEN
                         : executed                    ? PTRACE_SYSCALL
                                                       : PTRACE_CONT;
    BTS_TRY(child.resume(request, signal_to_pass(status)));
  }
}

// Returns false if the thread has died instead.
//
// Until a thread has stopped it has no options set, so it can't bring in threads unseen. Those
// that it starts meanwhile are found by listing the threads again.
result<bool> stop_seized(tracee& thread, bool checks_ptrace) {
  for (;;) {
    BTS_TRY(thread.interrupt());
    if (!thread.peek()) return false;
    const auto status = thread.reap();
    if (!status) continue;
    const stop_kind kind = classify(*status);
    if (kind == stop_kind::gone) return false;
    if (kind == stop_kind::signal) {
      BTS_TRY(thread.interrupt());
      BTS_TRY(thread.resume(PTRACE_CONT, WSTOPSIG(*status)));
      continue;
    }
    if (checks_ptrace) BTS_TRY(check_ptrace_is_complete(thread.tid()));
    if (BTS_TRY(thread.note_stop(*status))) return true;
  }
}

// Adds the threads one by one, so that the caller can let go of them after a failure.
result<void> seize_each_thread(pid_t pid, std::vector<tracee>& threads) {
  std::set<pid_t> seen;
  for (bool found_new = true; std::exchange(found_new, false);) {
    for (const pid_t tid : numbered_entries(proc_path(pid, "task"))) {
      if (!seen.insert(tid).second || is_kernel_worker(tid)) continue;
      found_new = true;
      if (ptrace(PTRACE_SEIZE, tid, 0, 0) == 0) {
        tracee& thread = threads.emplace_back(tid);
        if (!BTS_TRY(stop_seized(thread, threads.size() == 1))) threads.pop_back();
        continue;
      }
      const int cause = errno;
      if (cause != ESRCH && !is_zombie(tid) && proc_status(tid).exists()) {
        return explain_refusal(tid, cause);
      }
    }
  }
  return {};
}

}  // namespace

result<tracee> launch_stopped(const command& program) {
  if (program.arguments.empty()) {
    return make_error(error_code::invalid_argument, "no program to launch was named");
  }
  BTS_TRY(check_ptrace_is_permitted());
  const std::vector<char*> arguments = c_strings(program.arguments);
  const std::vector<char*> environment =
      program.environment ? c_strings(*program.environment) : std::vector<char*>{};
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) < 0) {
    return errno_error("can't create a socket pair");
  }
  unique_fd ours(ends[0]);
  unique_fd theirs(ends[1]);

  const pid_t pid = fork();
  if (pid < 0) return errno_error("can't start a process");
  if (pid == 0) {
    ours.reset();
    run_child(program, arguments.data(), program.environment ? environment.data() : environ,
              theirs.get());
  }
  theirs.reset();

  tracee child(pid);
  if (ptrace(PTRACE_SEIZE, pid, 0, trace_options(true)) < 0) {
    const error failure = explain_refusal(pid, errno);
    kill_and_reap(pid);
    return failure;
  }
  send(ours.get(), "g", 1, MSG_NOSIGNAL);
  if (auto started = run_to_program(child, program.arguments[0], ours.get()); !started) {
    if (ptrace(PTRACE_INTERRUPT, pid, 0, 0) == 0) kill_and_reap(pid);  // Unless it is gone.
    return started.error();
  }
  return child;
}

result<std::vector<tracee>> seize_stopped(pid_t pid) {
  BTS_TRY(check_ptrace_is_permitted());
  std::vector<tracee> threads;
  if (auto seized = seize_each_thread(pid, threads); !seized) {
    for (tracee& thread : threads) (void)thread.resume(PTRACE_DETACH);
    return seized.error();
  }
  if (threads.empty()) {
    return make_error(error_code::not_found, "there is no live process " + std::to_string(pid));
  }
  return threads;
}

void kill_and_reap(pid_t pid) {
  kill(pid, SIGKILL);
  while (WIFSTOPPED(wait_for(pid))) ptrace(PTRACE_CONT, pid, 0, 0);
}

}  // namespace bts
