// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bts/jit_map.hpp>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {

result<std::string> read_jit_map(pid_t pid, uid_t owner) {
  constexpr off_t max_size = off_t{256} << 20;
  const std::string path = "/tmp/perf-" + std::to_string(pid) + ".map";
  const auto refusal = [&](const std::string& why) {
    return make_error(error_code::permission_denied, path + " is not used: " + why);
  };

  // O_PATH pins the file without opening it, so that what is checked is what is read.
  const unique_fd pinned(open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  if (!pinned && errno == ENOENT) return make_error(error_code::not_found, path + " is not there");
  struct stat status{};
  if (!pinned || fstat(pinned.get(), &status) != 0) return errno_error("cannot open " + path);
  if (S_ISLNK(status.st_mode) || status.st_nlink > 1) return refusal("it is a link");
  if (!S_ISREG(status.st_mode)) return refusal("it is not a regular file");
  if (status.st_uid != owner)
    return refusal("it belongs to user " + std::to_string(status.st_uid) +
                   ", and the process to user " + std::to_string(owner));
  if (status.st_size > max_size)
    return make_error(error_code::limit_exceeded, path + " is not used: it is over 256 MiB");

  const std::string pinned_path = "/proc/self/fd/" + std::to_string(pinned.get());
  const unique_fd file(open(pinned_path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return errno_error("cannot open " + path);
  std::string text(status.st_size, '\0');
  std::size_t filled = 0;
  while (filled < text.size()) {
    const ssize_t count = read(file.get(), &text[filled], text.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) return errno_error("cannot read " + path);
    if (count > 0) filled += count;
  }
  text.resize(filled);
  return text;
}

}  // namespace bts
