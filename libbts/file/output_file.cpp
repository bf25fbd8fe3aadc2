// SPDX-License-Identifier: MIT
#include "file/output_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "support/errors.hpp"

namespace bts::file {
namespace {

// A trace shows a program's addresses and may hold its stack.
constexpr mode_t private_mode = 0600;
constexpr int write_flags = O_WRONLY | O_CLOEXEC | O_NOCTTY;

std::string descriptor_path(int fd) {
  return "/proc/self/fd/" + std::to_string(fd);
}

// Empty if the file has no name.
std::string real_path_of(int fd) {
  char path[PATH_MAX];
  return realpath(descriptor_path(fd).c_str(), path) ? path : "";
}

std::string fresh_name() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  return ".btstrace-" + std::to_string(gettid()) + "-" + std::to_string(now);
}

bool is_link(const std::string& path) {
  struct stat facts{};
  return lstat(path.c_str(), &facts) == 0 && S_ISLNK(facts.st_mode);
}

// The lock only informs readers, so a file system without locks is no obstacle.
void mark_being_written(int fd) {
  flock whole{.l_type = F_WRLCK};
  fcntl(fd, F_OFD_SETLK, &whole);
}

}  // namespace

bool is_being_written(int fd) {
  flock whole{.l_type = F_RDLCK};
  return fcntl(fd, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

// The kernel follows any link, so that its rules for links in shared folders apply.
result<output_file> output_file::create(const std::string& path) {
  output_file file(path);
  unique_fd existing(open(path.c_str(), write_flags));
  if (!existing && (errno != ENOENT || path.empty())) return file.write_error(errno);
  const bool dangling_link = !existing && is_link(path);
  if (dangling_link) {
    existing = unique_fd(open(path.c_str(), write_flags | O_CREAT, private_mode));
    if (!existing) return file.write_error(errno);
  }

  struct stat facts{};
  if (existing && fstat(existing.get(), &facts) == 0 && !S_ISREG(facts.st_mode)) {
    file.fd_ = std::move(existing);
    file.published_ = true;
    return file;
  }
  const std::string real_path = existing ? real_path_of(existing.get()) : path;
  if (dangling_link) unlink(real_path.c_str());
  if (const auto staged = file.stage(real_path); !staged) {
    if (!existing || staged.error().system_errno == ENOSPC) return staged.error();
    file.folder_.reset();
    file.fd_ = unique_fd(memfd_create("btstrace-output", MFD_CLOEXEC));
    if (!file.fd_) return staged.error();
  }
  return file;
}

result<void> output_file::stage(const std::string& real_path) {
  const std::size_t name_start = real_path.rfind('/') + 1;
  name_ = real_path.substr(name_start);
  if (name_.empty()) return write_error(ENOENT);
  const std::string folder = real_path.substr(0, name_start) + ".";
  folder_ = unique_fd(open(folder.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  if (!folder_) return write_error(errno);

  fd_ = unique_fd(openat(folder_.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, private_mode));
  if (!fd_) {
    const std::string name = fresh_name();
    const int flags = O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC;
    fd_ = unique_fd(openat(folder_.get(), name.c_str(), flags, private_mode));
    if (!fd_) return write_error(errno);
    staged_name_ = name;
  }
  fchmod(fd_.get(), private_mode);  // Whatever the umask.
  mark_being_written(fd_.get());
  return {};
}

output_file::output_file(output_file&& other) noexcept
    : path_(std::move(other.path_)),
      fd_(std::move(other.fd_)),
      size_(other.size_),
      published_(other.published_),
      folder_(std::move(other.folder_)),
      name_(std::move(other.name_)),
      staged_name_(std::exchange(other.staged_name_, {})) {}

output_file::~output_file() {
  if (!staged_name_.empty()) unlinkat(folder_.get(), staged_name_.c_str(), 0);
}

result<void> output_file::write(byte_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(fd_.get(), data.data(), data.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return write_error(written < 0 ? errno : ENOSPC);
    size_ += written;
    data = data.subspan(written);
  }
  return {};
}

result<void> output_file::publish() {
  if (published_) return {};
  if (!folder_ || !rename_into_place()) {
    if (folder_ && (errno == ENOSPC || errno == EDQUOT)) return write_error(errno);
    BTS_TRY(copy_into_place());
  }
  published_ = true;
  return {};
}

bool output_file::rename_into_place() {
  const int folder = folder_.get();
  if (staged_name_.empty()) {
    const std::string name = fresh_name();
    const std::string unnamed = descriptor_path(fd_.get());
    if (linkat(AT_FDCWD, unnamed.c_str(), folder, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
      return false;
    staged_name_ = name;
  }
  // A plain rename over an old file makes ext4 start writing the new one out, for milliseconds.
  if (renameat2(folder, staged_name_.c_str(), folder, name_.c_str(), RENAME_EXCHANGE) == 0)
    unlinkat(folder, staged_name_.c_str(), 0);
  else if (renameat(folder, staged_name_.c_str(), folder, name_.c_str()) != 0)
    return false;
  staged_name_.clear();
  return true;
}

result<void> output_file::copy_into_place() {
  unique_fd target(open(path_.c_str(), write_flags | O_CREAT, private_mode));
  if (!target) return write_error(errno);
  fchmod(target.get(), private_mode);  // Fails, harmlessly, for a file that is somebody else's.
  if (ftruncate(target.get(), 0) != 0) return write_error(errno);
  mark_being_written(target.get());
  BTS_TRY(copy_to(target.get()));
  fd_ = std::move(target);
  return {};
}

result<void> output_file::copy_to(int fd) const {
  for (off_t offset = 0; static_cast<std::uint64_t>(offset) < size_;) {
    const ssize_t copied = sendfile(fd, fd_.get(), &offset, size_ - offset);
    if (copied == 0 || (copied < 0 && errno != EINTR)) return write_error(copied ? errno : EIO);
  }
  return {};
}

result<output_file> output_file::duplicate(const std::optional<std::string>& path) const {
  const bool can_be_read = (fcntl(fd_.get(), F_GETFL) & O_ACCMODE) == O_RDWR;
  if (path ? !can_be_read : published_)
    return make_error(error_code::unsupported, "cannot write a second trace to " + path_,
                      "write to a regular file");
  output_file copy = BTS_TRY(create(path.value_or(path_)));
  BTS_TRY(copy_to(copy.fd_.get()));
  copy.size_ = size_;
  return copy;
}

result<void> output_file::close() {
  if (::close(fd_.release()) != 0 && errno != EINTR) return write_error(errno);
  return {};
}

error output_file::write_error(int number) const {
  error failure = errno_error("cannot write " + (path_.empty() ? "''" : path_), number);
  if (number == ENOSPC || number == EDQUOT)
    failure.remedy = "free some space, or write to another file system";
  if (number == EFBIG) failure.remedy = "raise the limit on file size (ulimit -f)";
  return failure;
}

}  // namespace bts::file
