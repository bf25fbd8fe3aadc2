// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

namespace bts::test {

struct ending {
  int status = 0;  // The exit status, or the negative of the signal that killed it.
  std::string out;
  std::string err;
};

// A child that leads a process group, with pipes for its standard streams. Calls that wait throw
// if what they wait for can't come, or has not after a minute.
class process {
 public:
  explicit process(const std::vector<std::string>& command,
                   const std::function<void()>& prepare = {});
  process(const process&) = delete;
  // Kills the group.
  ~process();

  [[nodiscard]] pid_t pid() const { return pid_; }
  void send(const std::string& text) const;
  // The next line of standard output, without its end.
  std::string read_line();
  // Reads standard error past the next `text`.
  void await_message(const std::string& text);
  // Waits for an exit or a stop, and returns the wait status.
  int await_change();
  // Closes standard input, and waits for the output to end and the child to exit.
  ending finish();

 private:
  bool read_more();

  pid_t pid_ = 0;
  int input_ = -1;
  int outputs_[2] = {-1, -1};
  std::string texts_[2];
  std::size_t messages_seen_ = 0;
};

// Throws if `condition` has not come true after a minute.
void await(const std::function<bool()>& condition);

// The value of a line of /proc/PID/status.
std::string status_field(pid_t pid, const std::string& name);

}  // namespace bts::test
