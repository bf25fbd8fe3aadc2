// SPDX-License-Identifier: MIT
#include "connection.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "messages.hpp"

namespace bts::gdb {
namespace {

// O_NONBLOCK is not ours to set on a pipe that others share. If it has any room, it has PIPE_BUF.
ssize_t write_without_blocking(int fd, std::string_view data) {
  const ssize_t sent = ::send(fd, data.data(), data.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  if (sent >= 0 || errno != ENOTSOCK) return sent;
  pollfd room{.fd = fd, .events = POLLOUT};
  if (poll(&room, 1, 0) <= 0) return 0;
  return write(fd, data.data(), std::min<std::size_t>(data.size(), PIPE_BUF));
}

}  // namespace

result<connection> connection::take_standard_streams() {
  connection made(unique_fd(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)));
  made.output_ = unique_fd(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3));
  const unique_fd nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  if (!made.input_ || !made.output_ || dup2(nothing.get(), STDIN_FILENO) < 0 ||
      dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
    return tool::system_failure("take over standard input and output", errno);
  return made;
}

pollfd connection::wanted() const {
  if (!unsent_.empty()) return {.fd = output(), .events = POLLOUT};
  return {.fd = frames_.empty() ? input_.get() : -1, .events = POLLIN};
}

void connection::transfer() {
  unsent_.empty() ? receive() : flush();
}

void connection::receive() {
  char buffer[16 << 10];
  const ssize_t count = read(input_.get(), buffer, sizeof buffer);
  closed_ = count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN);
  for (ssize_t i = 0; i < count; ++i)
    if (auto whole = decoder_.feed(buffer[i])) frames_.push_back(*std::move(whole));
}

frame connection::take_frame() {
  frame oldest = std::move(frames_.front());
  frames_.pop_front();
  return oldest;
}

void connection::send(std::string_view data) {
  unsent_ += data;
  flush();
}

void connection::flush() {
  while (!unsent_.empty()) {
    const ssize_t sent = write_without_blocking(output(), unsent_);
    closed_ |= sent < 0 && errno != EINTR && errno != EAGAIN;
    if (sent <= 0) return;
    unsent_.erase(0, sent);
  }
}

}  // namespace bts::gdb
