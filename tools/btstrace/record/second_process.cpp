// SPDX-License-Identifier: MIT
#include "record/second_process.hpp"

#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include <fmt/core.h>

#include "messages.hpp"
#include "privileges.hpp"
#include "support/proc_files.hpp"

namespace bts::tool {
namespace {

// `killall btstrace` and `pkill btstrace` do not match it.
constexpr const char* second_process_name = "bts-tracer";

bool is_descendant(pid_t pid) {
  while (pid > 0 && pid != getpid()) pid = static_cast<pid_t>(proc_status(pid).number("PPid"));
  return pid > 0;
}

// Ends with _exit, since the trace file that this process still has open is the second's to finish.
[[noreturn]] void relay_signals_to(pid_t second, int failure_status) {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  int status = 0;
  while (waitpid(second, &status, WNOHANG) == 0)
    if (const int signal = sigwaitinfo(&all, nullptr); signal > 0 && signal != SIGCHLD)
      kill(second, signal);
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  say(fmt::format("process {}, which did the tracing, died of signal {} ({})", second,
                  WTERMSIG(status), strsignal(WTERMSIG(status))));
  _exit(failure_status);
}

}  // namespace

// At Yama's level 1, only an ancestor may attach, as after `service & exec btstrace record -p $!`.
bool second_process_can_attach(pid_t target) {
  if (target == getpid()) return false;
  return has_capability(CAP_SYS_PTRACE) || read_kernel_setting("yama/ptrace_scope") != 1 ||
         !is_descendant(target);
}

result<void> continue_in_second_process(int failure_status) {
  const pid_t first = getpid();
  const pid_t second = fork();
  if (second < 0) return system_failure("cannot start a process to do the tracing", errno);
  if (second > 0) relay_signals_to(second, failure_status);

  // It stays in the session, to learn from the terminal whether the job is in the foreground. Its
  // own group never is, and so would be refused the terminal under `stty tostop`.
  setpgid(0, 0);
  std::signal(SIGTTOU, SIG_IGN);
  prctl(PR_SET_NAME, second_process_name);
  prctl(PR_SET_PDEATHSIG, SIGINT);
  if (getppid() != first) raise(SIGINT);
  return {};
}

}  // namespace bts::tool
