// SPDX-License-Identifier: MIT
#include "launcher.hpp"

#include <fcntl.h>
#include <sys/personality.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "messages.hpp"
#include "support/proc_files.hpp"

namespace bts::gdb {
namespace {

std::vector<std::string> environment_for(const launch_request& wanted) {
  std::vector<std::string> assignments;
  for (char** own = environ; *own != nullptr; ++own)
    if (!wanted.variables.contains(std::string(*own, std::strcspn(*own, "="))))
      assignments.emplace_back(*own);
  for (const auto& [name, value] : wanted.variables)
    if (value) assignments.push_back(name + '=' + *value);
  return assignments;
}

// A FIFO with nobody at its other end must not hold the stub up, so the file is opened without
// blocking. The program gets an ordinary descriptor.
result<unique_fd> open_redirected(const redirection& wanted, const unique_fd& directory) {
  if (wanted.kind == redirection::type::copy) return unique_fd();
  int flags = O_RDONLY;
  if (wanted.kind == redirection::type::write) flags = O_WRONLY | O_CREAT | O_TRUNC;
  if (wanted.kind == redirection::type::append) flags = O_WRONLY | O_CREAT | O_APPEND;
  unique_fd file(openat(directory ? directory.get() : AT_FDCWD, wanted.path.c_str(),
                        flags | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666));
  if (!file || fcntl(file.get(), F_SETFL, flags) != 0)
    return tool::system_failure("open " + wanted.path, errno);
  return file;
}

}  // namespace

launcher::launcher(source_kind source, std::optional<std::uint64_t> ring_records,
                   const sigset_t& mask)
    : options_{.source = source,
               .ring_records = ring_records.value_or(session_options{}.ring_records),
               .stop_at_clone = true,
               .stop_at_fork = true,
               .stop_at_exec = true},
      mask_(mask) {
  options_.on_notice = [](const notice& said) {
    (said.severity == notice::level::information ? tool::say : tool::warn)(said.text);
  };
}

result<session> launcher::launch(launch_request wanted) {
  std::vector<std::string>& arguments = wanted.arguments;
  const std::string& directory = wanted.directory;
  if (arguments.front().empty()) {
    if (last_arguments_.empty())
      return error{error_code::invalid_argument, "no program was named",
                   "In GDB, use 'set remote exec-file PROGRAM'."};
    if (arguments.size() == 1) arguments = last_arguments_;
    arguments.front() = last_arguments_.front();
  }
  last_arguments_ = arguments;

  unique_fd start_in;
  if (!directory.empty()) {
    start_in = unique_fd(open(directory.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (!start_in) return tool::system_failure("enter " + directory, errno);
    std::string& program = arguments.front();
    if (program.find('/') != std::string::npos && !program.starts_with('/'))
      program = read_link("/proc/self/cwd") + '/' + program;
  }
  std::vector<redirection>& redirections = wanted.redirections;
  redirections.insert(redirections.begin(), usual_redirections.begin(), usual_redirections.end());
  std::vector<unique_fd> files;
  files.reserve(redirections.size());
  for (const redirection& each : redirections)
    files.push_back(BTS_TRY(open_redirected(each, start_in)));

  const auto prepare = [&] {
    for (std::size_t index = 0; index < files.size(); ++index)
      dup2(files[index] ? files[index].get() : redirections[index].copied,
           redirections[index].descriptor);
    constexpr unsigned long query = 0xffffffff;
    if (start_in && fchdir(start_in.get()) != 0) _exit(126);
    if (!wanted.randomizes_addresses) personality(personality(query) | ADDR_NO_RANDOMIZE);
    sigprocmask(SIG_SETMASK, &mask_, nullptr);
  };
  return session::launch({std::move(arguments), environment_for(wanted), prepare}, options_);
}

result<session> launcher::attach(pid_t pid) const {
  return session::attach(pid, options_);
}

}  // namespace bts::gdb
