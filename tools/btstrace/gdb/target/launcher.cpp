// SPDX-License-Identifier: MIT
#include "launcher.hpp"

#include <fcntl.h>
#include <sys/personality.h>
#include <unistd.h>

#include <cerrno>

#include "gdb/owned_fd.hpp"
#include "messages.hpp"
#include "proc_files.hpp"

namespace bts::gdb {

launcher::launcher(source_kind source, std::uint64_t ring_records, const sigset_t& mask)
    : options_{.source = source,
               .ring_records = ring_records,
               .stop_at_clone = true,
               .stop_at_fork = true,
               .stop_at_exec = true},
      mask_(mask) {
  options_.on_notice = [](const notice& said) {
    (said.severity == notice::level::information ? tool::say : tool::warn)(said.text);
  };
  reset_environment();
}

result<session> launcher::launch(std::vector<std::string> arguments) {
  if (arguments.front().empty()) {
    if (last_arguments_.empty())
      return error{error_code::invalid_argument, "no program was named",
                   "In GDB, use 'set remote exec-file PROGRAM'."};
    if (arguments.size() == 1) arguments = last_arguments_;
    arguments.front() = last_arguments_.front();
  }
  last_arguments_ = arguments;

  owned_fd start_in;
  if (!directory.empty()) {
    start_in = owned_fd(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!start_in) return tool::system_failure("enter " + directory, errno);
    std::string& program = arguments.front();
    if (program.find('/') != std::string::npos && !program.starts_with('/'))
      program = BTS_TRY(read_link("/proc/self/cwd")) + '/' + program;
  }
  const auto prepare = [&] {
    constexpr unsigned long query = 0xffffffff;
    if (start_in && fchdir(start_in.get()) != 0) _exit(126);
    if (!randomizes_addresses) personality(personality(query) | ADDR_NO_RANDOMIZE);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
  };
  return session::launch({std::move(arguments), environment_, prepare}, options_);
}

result<session> launcher::attach(pid_t pid) const {
  return session::attach(pid, options_);
}

void launcher::reset_environment() {
  environment_.clear();
  for (char** variable = environ; *variable != nullptr; ++variable)
    environment_.emplace_back(*variable);
}

void launcher::set_variable(const std::string& assignment) {
  unset_variable(assignment.substr(0, assignment.find('=')));
  environment_.push_back(assignment);
}

void launcher::unset_variable(std::string_view name) {
  std::erase_if(environment_, [&](std::string_view assignment) {
    return assignment.substr(0, assignment.find('=')) == name;
  });
}

}  // namespace bts::gdb
