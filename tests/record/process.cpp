// SPDX-License-Identifier: MIT
#include "record/process.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <stdexcept>
#include <utility>

#include "file/scratch_folder.hpp"

namespace bts::test {
namespace {

constexpr int patience_ms = 60'000;

// So that no test depends on how the tests were started.
void reset_signals() {
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
}

}  // namespace

process::process(const std::vector<std::string>& command, const std::function<void()>& prepare) {
  signal(SIGPIPE, SIG_IGN);
  int pipes[3][2];
  for (int* ends : pipes)
    if (pipe2(ends, O_CLOEXEC) != 0) throw std::runtime_error("cannot make a pipe");
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    for (int fd = 0; fd < 3; ++fd) dup2(pipes[fd][fd == 0 ? 0 : 1], fd);
    reset_signals();
    if (prepare) prepare();
    setpgid(0, 0);
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i)
      arguments[i] = const_cast<char*>(command[i].c_str());
    execvp(arguments[0], arguments.data());
    _exit(99);
  }
  for (int fd = 0; fd < 3; ++fd) close(pipes[fd][fd == 0 ? 0 : 1]);
  input_ = pipes[0][1];
  outputs_[0] = pipes[1][0];
  outputs_[1] = pipes[2][0];
}

// The child is reaped only here, so until now no other group can have had its number.
process::~process() {
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  for (const int fd : {input_, outputs_[0], outputs_[1]}) close(fd);
}

void process::send(const std::string& text) const {
  if (write(input_, text.data(), text.size()) < 0) throw std::runtime_error("nobody takes orders");
}

bool process::read_more() {
  if (outputs_[0] < 0 && outputs_[1] < 0) return false;
  pollfd ready[2] = {{outputs_[0], POLLIN}, {outputs_[1], POLLIN}};
  if (poll(ready, 2, patience_ms) <= 0) throw std::runtime_error("silence after: " + texts_[1]);
  for (int stream = 0; stream < 2; ++stream) {
    if (ready[stream].revents == 0) continue;
    char buffer[65536];
    const ssize_t got = read(outputs_[stream], buffer, sizeof buffer);
    if (got > 0)
      texts_[stream].append(buffer, got);
    else
      close(std::exchange(outputs_[stream], -1));
  }
  return true;
}

std::string process::read_line() {
  while (texts_[0].find('\n') == std::string::npos)
    if (!read_more()) throw std::runtime_error("the output ended after: " + texts_[1]);
  std::string line = texts_[0].substr(0, texts_[0].find('\n'));
  texts_[0].erase(0, line.size() + 1);
  return line;
}

void process::await_message(const std::string& text) {
  while (texts_[1].find(text, messages_seen_) == std::string::npos)
    if (!read_more()) throw std::runtime_error("no '" + text + "' in: " + texts_[1]);
  messages_seen_ = texts_[1].find(text, messages_seen_) + text.size();
}

int process::await_change() {
  siginfo_t change{};
  await([&] {
    return waitid(P_PID, pid_, &change, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           change.si_pid != 0;
  });
  if (change.si_code == CLD_STOPPED) return W_STOPCODE(change.si_status);
  return change.si_code == CLD_EXITED ? W_EXITCODE(change.si_status, 0) : change.si_status;
}

ending process::finish() {
  close(std::exchange(input_, -1));
  while (read_more()) {
  }
  const int status = await_change();
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), texts_[0], texts_[1]};
}

void await(const std::function<bool()>& condition) {
  for (int waited_ms = 0; !condition(); waited_ms += 2) {
    if (waited_ms > patience_ms) throw std::runtime_error("waited in vain");
    usleep(2000);
  }
}

std::string status_field(pid_t pid, const std::string& name) {
  const std::string text = contents_of("/proc/" + std::to_string(pid) + "/status");
  const std::size_t line = text.find("\n" + name + ":\t");
  if (line == std::string::npos) return {};
  const std::size_t start = line + name.size() + 3;
  return text.substr(start, text.find('\n', start) - start);
}

}  // namespace bts::test
