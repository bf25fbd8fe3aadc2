// SPDX-License-Identifier: MIT
#include "front_end.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <cerrno>
#include <cstdlib>

#include "messages.hpp"

namespace bts::gdb {
namespace {

// Given before the user's own, which can undo them.
constexpr const char* early_settings[] = {
    "set sysroot /",  // The files are here, and need not come through the stub.
    "set record btrace bts buffer-size unlimited",
    "set remote hardware-watchpoint-length-limit 32",  // GDB single-steps for a longer one.
    "handle SIGCONT nostop noprint",  // The shell's `fg` sends it to the program too.
};

}  // namespace

front_end::~front_end() {
  if (directory_.empty()) return;
  unlink(socket_path().c_str());
  unlink(script_path().c_str());
  rmdir(directory_.c_str());
}

result<listener> front_end::listen() {
  const char* temporary = std::getenv("TMPDIR");
  const std::string parent = temporary != nullptr && *temporary == '/' ? temporary : "/tmp";
  std::string pattern = parent + "/btstrace.XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    return tool::system_failure("create a directory in " + parent, errno);
  directory_ = pattern;
  return listener::on_path(socket_path());
}

// GDB ends a recording with its process, so the hooks turn it on for each new one. The stub then
// gives it the history from the program's start.
result<void> front_end::write_script() const {
  std::string script;
  for (const std::string command : {"run", "start", "starti", "attach"})
    script += "define hookpost-" + command + "\nif $_thread != 0\nrecord btrace bts\nend\nend\n";
  script += "target extended-remote " + socket_path() + "\nrecord btrace bts\n";
  const unique_fd file(open(script_path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file || write(file.get(), script.data(), script.size()) != std::ssize(script))
    return tool::system_failure("write " + script_path(), errno);
  return {};
}

result<void> front_end::start(const std::vector<std::string>& options, const sigset_t& mask) {
  BTS_TRY(write_script());
  std::vector<std::string> words{"gdb", "-x", script_path()};
  for (const char* setting : early_settings) words.insert(words.end(), {"-iex", setting});
  words.insert(words.end(), options.begin(), options.end());
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int failure = posix_spawnp(&pid_, "gdb", nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (failure == 0) return {};
  error explained = tool::system_failure("run gdb", failure);
  explained.remedy = "Install GDB, or put it in PATH.";
  return explained;
}

void front_end::take_status(pid_t pid, int wait_status) {
  if (pid == pid_) wait_status_ = wait_status;
}

bool front_end::has_exited() {
  if (int status = 0; !wait_status_ && waitpid(pid_, &status, WNOHANG) == pid_)
    wait_status_ = status;
  return wait_status_.has_value();
}

int front_end::wait(int signal) {
  int status = wait_status_.value_or(0);
  if (!wait_status_) {
    if (signal != 0) kill(pid_, signal);
    waitpid(pid_, &status, 0);
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace bts::gdb
