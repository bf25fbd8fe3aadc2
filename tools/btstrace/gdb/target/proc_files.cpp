// SPDX-License-Identifier: MIT
#include "proc_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include <fmt/core.h>

#include "gdb/owned_fd.hpp"
#include "messages.hpp"

namespace bts::gdb {

result<std::string> read_whole_file(const std::string& path) {
  const owned_fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return tool::system_failure("open " + path, errno);
  std::string contents;
  for (char buffer[4096];;) {
    const ssize_t count = read(file.get(), buffer, sizeof buffer);
    if (count < 0) return tool::system_failure("read " + path, errno);
    if (count == 0) return contents;
    contents.append(buffer, count);
  }
}

result<std::string> read_link(const std::string& path) {
  char target[PATH_MAX];
  const ssize_t size = readlink(path.c_str(), target, sizeof target);
  if (size < 0) return tool::system_failure("read the link " + path, errno);
  return std::string(target, size);
}

std::string proc_path(pid_t tid, std::string_view name) {
  return fmt::format("/proc/{0}/task/{0}/{1}", tid, name);
}

std::string without_code_cache(std::string_view maps) {
  std::string shown;
  for (bool hiding = false; !maps.empty();) {
    const std::string_view line = maps.substr(0, std::min(maps.find('\n'), maps.size() - 1) + 1);
    maps.remove_prefix(line.size());
    // In smaps, lines such as "Size: 4 kB" go on describing the mapping before them.
    if (!line.substr(0, line.find(' ')).ends_with(':'))
      hiding = line.ends_with(" /memfd:btstrace (deleted)\n");
    if (!hiding) shown += line;
  }
  return shown;
}

char scheduler_state(pid_t tid) {
  const auto status = read_whole_file(proc_path(tid, "stat"));
  // "TID (NAME) STATE ...", where the name may hold anything.
  const std::size_t name_end = status ? status->rfind(") ") : std::string::npos;
  return name_end == std::string::npos ? 'X' : (*status)[name_end + 2];
}

}  // namespace bts::gdb
