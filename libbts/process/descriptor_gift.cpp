// SPDX-License-Identifier: MIT
#include "process/descriptor_gift.hpp"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>

#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace {

// The control data of a message that carries one descriptor.
struct rights_message {
  std::size_t length = CMSG_LEN(sizeof(int));
  int level = SOL_SOCKET;
  int type = SCM_RIGHTS;
  int descriptor = -1;
  int padding = 0;
};
static_assert(sizeof(rights_message) == CMSG_SPACE(sizeof(int)));

template <typename Value>
result<std::uint64_t> lend(injector& calls, const Value& value) {
  return calls.lend_stack({reinterpret_cast<const std::uint8_t*>(&value), sizeof value});
}

result<void> send_through(pid_t pid, int their_socket, int descriptor) {
  const unique_fd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const unique_fd socket(
      static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), their_socket, 0)));
  rights_message rights{.descriptor = descriptor};
  const msghdr message{.msg_control = &rights, .msg_controllen = sizeof rights};
  if (!socket || sendmsg(socket.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
    return errno_error("can't send it a descriptor");
  return {};
}

result<std::uint64_t> receive_from(injector& calls, const process_memory& memory, int socket) {
  const std::uint64_t rights = BTS_TRY(lend(calls, rights_message{}));
  const std::uint64_t message =
      BTS_TRY(lend(calls, msghdr{.msg_control = reinterpret_cast<void*>(rights),
                                 .msg_controllen = sizeof(rights_message)}));
  BTS_TRY(
      calls.call("recvmsg", SYS_recvmsg,
                 {static_cast<std::uint64_t>(socket), message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC}));
  const int received =
      memory.read_value<int>(rights + offsetof(rights_message, descriptor)).value_or(-1);
  if (received < 0) return make_error(error_code::unsupported, "it can't take a descriptor");
  return static_cast<std::uint64_t>(received);
}

}  // namespace

result<std::uint64_t> give_descriptor(pid_t pid, injector& calls, const process_memory& memory,
                                      int descriptor) {
  using socket_pair = std::array<int, 2>;
  BTS_TRY(calls.check("close", SYS_close, {}));
  const std::uint64_t place = BTS_TRY(lend(calls, socket_pair{}));
  BTS_TRY(calls.call("socketpair", SYS_socketpair, {AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, place}));
  const std::optional<socket_pair> ends = memory.read_value<socket_pair>(place);
  if (!ends) return errno_error("can't read its stack");
  const result<void> sent = send_through(pid, (*ends)[0], descriptor);
  auto received = sent ? receive_from(calls, memory, (*ends)[1]) : sent.error();
  for (const int end : *ends)
    BTS_TRY(calls.call("close", SYS_close, {static_cast<std::uint64_t>(end)}));
  return received;
}

}  // namespace bts
