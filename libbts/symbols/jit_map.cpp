// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <optional>

#include <bts/jit_map.hpp>

#include "support/errors.hpp"
#include "support/proc_files.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

unique_fd open_folder(const std::string& path) {
  return unique_fd(open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
}

// The last of the numbers in a field of /proc/PID/status.
std::uint64_t last_number(std::string_view field) {
  return std::strtoull(std::string(field.substr(field.find_last_of(" \t") + 1)).c_str(), nullptr,
                       10);
}

// `folder` is the process's /tmp, and `pid` its id in its own namespace.
result<std::string> read_map_in(int folder, pid_t pid, uid_t owner) {
  constexpr off_t max_size = off_t{256} << 20;
  const std::string name = "perf-" + std::to_string(pid) + ".map";
  const std::string path = "/tmp/" + name;
  const auto refusal = [&](const std::string& why) {
    return make_error(error_code::permission_denied, path + " is not used: " + why);
  };

  // O_PATH pins the file without opening it, so that what is checked is what is read.
  const unique_fd pinned(openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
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

}  // namespace

result<std::string> read_jit_map(pid_t pid, uid_t owner) {
  const unique_fd folder = open_folder("/tmp");
  if (!folder) return errno_error("cannot open /tmp");
  return read_map_in(folder.get(), pid, owner);
}

struct jit_map_reader::implementation {
  struct process {
    uid_t user = 0;
    pid_t own_pid = 0;
    std::shared_ptr<const unique_fd> folder;  // Null for our own /tmp.
  };

  // The processes of a container share one descriptor, which keeps the folder past their end.
  void find_folder(pid_t pid, process& noted) {
    const std::string path = proc_path(pid, "root/tmp");
    struct stat theirs{};
    struct stat ours{};
    if (stat(path.c_str(), &theirs) != 0) return;
    const file_identity identity{theirs.st_dev, theirs.st_ino};
    if (stat("/tmp", &ours) == 0 && identity == file_identity{ours.st_dev, ours.st_ino})
      return noted.folder.reset();
    std::erase_if(folders, [](const auto& each) { return each.second.expired(); });
    if (folders.contains(identity))
      noted.folder = folders[identity].lock();
    else if (unique_fd opened = open_folder(path))
      folders[identity] = noted.folder = std::make_shared<const unique_fd>(std::move(opened));
  }

  std::map<pid_t, process> processes;
  std::map<file_identity, std::weak_ptr<const unique_fd>> folders;
  std::optional<uid_t> first_user;
};

jit_map_reader::jit_map_reader() : state_(std::make_unique<implementation>()) {}
jit_map_reader::jit_map_reader(jit_map_reader&&) noexcept = default;
jit_map_reader& jit_map_reader::operator=(jit_map_reader&&) noexcept = default;
jit_map_reader::~jit_map_reader() = default;

void jit_map_reader::note(pid_t pid) {
  const proc_status status(pid);
  if (!status.exists()) return;
  implementation::process& noted = state_->processes[pid];
  // The last user id is the one that new files get.
  noted.user = static_cast<uid_t>(last_number(status.text("Uid")));
  const auto own_pid = static_cast<pid_t>(last_number(status.text("NSpid")));
  noted.own_pid = own_pid != 0 ? own_pid : pid;
  state_->find_folder(pid, noted);
  if (!state_->first_user) state_->first_user = noted.user;
}

result<std::string> jit_map_reader::read(pid_t pid) {
  note(pid);
  const auto known = state_->processes.find(pid);
  if (known == state_->processes.end())
    return read_jit_map(pid, state_->first_user.value_or(geteuid()));
  const auto& [user, own_pid, folder] = known->second;
  return folder ? read_map_in(folder->get(), own_pid, user) : read_jit_map(own_pid, user);
}

void jit_map_reader::forget(pid_t pid) {
  state_->processes.erase(pid);
}

}  // namespace bts
