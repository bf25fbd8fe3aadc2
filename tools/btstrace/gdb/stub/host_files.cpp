// SPDX-License-Identifier: MIT
#include "host_files.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "gdb/protocol/wire.hpp"

namespace bts::gdb {
namespace {

// The protocol's error numbers are Linux's for most of those that it has, and one stands for the
// rest.
std::string file_failure(int number) {
  constexpr int shared[] = {EPERM,   ENOENT, EINTR,  EBADF,  EACCES, EFAULT, EBUSY,  EEXIST, ENODEV,
                            ENOTDIR, EISDIR, EINVAL, ENFILE, EMFILE, EFBIG,  ENOSPC, ESPIPE, EROFS};
  constexpr int name_too_long = 91;
  constexpr int unknown = 9999;
  if (number == ENAMETOOLONG) return fmt::format("F-1,{:x}", name_too_long);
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

}  // namespace

int host_files::checked(int descriptor) const {
  return open_files_.contains(descriptor) ? descriptor : -1;
}

std::string host_files::serve(const request::file_system& asked) {
  viewer_ = asked.pid;
  return "F0";
}

std::string host_files::serve(const request::file_open& asked) {
  if (asked.flags != 0) return file_failure(EROFS);
  auto file = target_.open_file(viewer_, asked.path);
  if (!file) return file_failure(file.error().system_errno);
  const int descriptor = file->get();
  open_files_[descriptor] = *std::move(file);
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
  const auto target = target_.link_target(asked.path);
  return target ? file_data(*target) : file_failure(target.error().system_errno);
}

}  // namespace bts::gdb
