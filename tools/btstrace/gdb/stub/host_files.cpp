// SPDX-License-Identifier: MIT
#include "host_files.hpp"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "gdb/protocol/encoding.hpp"
#include "gdb/protocol/framing.hpp"
#include "gdb/target/proc_files.hpp"

namespace bts::gdb {
namespace {

// The protocol's error numbers are Linux's, for these, and it has one for all the rest.
std::string file_failure(int number) {
  constexpr int shared[] = {EPERM,   ENOENT, EINTR,  EBADF,  EACCES, EFAULT, EBUSY,  EEXIST, ENODEV,
                            ENOTDIR, EISDIR, EINVAL, ENFILE, EMFILE, EFBIG,  ENOSPC, ESPIPE, EROFS};
  constexpr int unknown = 9999;
  return fmt::format("F-1,{:x}", std::ranges::count(shared, number) != 0 ? number : unknown);
}

std::string file_data(std::string_view data) {
  return fmt::format("F{:x};", data.size()) + escape(data);
}

std::string big_endian(std::uint64_t value, int size) {
  std::string data;
  while (size-- > 0) data += static_cast<char>(value >> size * 8);
  return data;
}

// From these GDB lists mappings, and chooses what goes into a core file.
owned_fd open_maps(const std::string& path) {
  const auto maps = read_whole_file(path);
  if (!maps) {
    errno = maps.error().system_errno;
    return owned_fd();
  }
  const std::string shown = without_code_cache(*maps);
  owned_fd copy(memfd_create("maps", MFD_CLOEXEC));
  const bool copied = copy && write(copy.get(), shown.data(), shown.size()) == std::ssize(shown);
  return copied ? std::move(copy) : owned_fd();
}

// Sets errno if it fails.
owned_fd open_for_gdb(const owned_fd& root, const std::string& path) {
  // GDB names processes by their ids in our namespace, so /proc is always ours.
  const bool is_in_proc = path.starts_with("/proc/");
  if (is_in_proc && (path.ends_with("/maps") || path.ends_with("/smaps"))) return open_maps(path);
  // Neither a FIFO nor a terminal may hold the stub up.
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  if (is_in_proc || !root) return owned_fd(open(path.c_str(), flags));
  const open_how how{.flags = flags, .resolve = RESOLVE_IN_ROOT};
  return owned_fd(
      static_cast<int>(syscall(SYS_openat2, root.get(), path.c_str(), &how, sizeof how)));
}

}  // namespace

int host_files::checked(int descriptor) const {
  return open_files_.contains(descriptor) ? descriptor : -1;
}

std::string host_files::serve(const request::file_system& asked) {
  root_ = owned_fd();
  if (asked.pid == 0) return "F0";
  const auto theirs = read_link(proc_path(asked.pid, "ns/mnt"));
  const auto ours = read_link("/proc/self/ns/mnt");
  if (theirs && ours && *theirs != *ours)
    root_ = owned_fd(open(proc_path(asked.pid, "root").c_str(), O_PATH | O_CLOEXEC));
  return "F0";
}

std::string host_files::serve(const request::file_open& asked) {
  if (asked.flags != 0) return file_failure(EROFS);
  owned_fd file = open_for_gdb(root_, asked.path);
  if (!file) return file_failure(errno);
  const int descriptor = file.get();
  open_files_[descriptor] = std::move(file);
  return fmt::format("F{:x}", descriptor);
}

std::string host_files::serve(const request::file_read& asked) {
  // Escaping may double the size, and the count goes before the data.
  std::string data(std::min(asked.size, max_packet_size / 2 - 16), '\0');
  const ssize_t count =
      pread(checked(asked.descriptor), data.data(), data.size(), static_cast<off_t>(asked.offset));
  if (count < 0) return file_failure(errno);
  data.resize(count);
  return file_data(data);
}

std::string host_files::serve(const request::file_status& asked) {
  struct stat status{};
  if (fstat(checked(asked.descriptor), &status) != 0) return file_failure(errno);
  return file_data(big_endian(status.st_dev, 4) + big_endian(status.st_ino, 4) +
                   big_endian(status.st_mode, 4) + big_endian(status.st_nlink, 4) +
                   big_endian(status.st_uid, 4) + big_endian(status.st_gid, 4) +
                   big_endian(status.st_rdev, 4) + big_endian(status.st_size, 8) +
                   big_endian(status.st_blksize, 8) + big_endian(status.st_blocks, 8) +
                   big_endian(status.st_atime, 4) + big_endian(status.st_mtime, 4) +
                   big_endian(status.st_ctime, 4));
}

std::string host_files::serve(const request::file_close& asked) {
  return open_files_.erase(asked.descriptor) != 0 ? "F0" : file_failure(EBADF);
}

std::string host_files::serve(const request::file_read_link& asked) {
  const auto target = read_link(asked.path);
  return target ? file_data(*target) : file_failure(target.error().system_errno);
}

}  // namespace bts::gdb
