// SPDX-License-Identifier: MIT
#include "listener.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include <cerrno>
#include <charconv>
#include <cstring>

#include <fmt/core.h>

#include "messages.hpp"
#include "peer.hpp"

namespace bts::gdb {
namespace {

bool is_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), port);
  return failure == std::errc{} && end == text.end();
}

result<endpoint> resolve(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  if (colon == std::string::npos || !is_port(address.substr(colon + 1)))
    return error{error_code::invalid_argument, "'" + address + "' is not an address",
                 "Give HOST:PORT, :PORT for loopback, or - for standard input and output."};
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  if (host.empty() || host == "localhost") host = "127.0.0.1";

  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), &address[colon + 1], &wanted, &found))
    return error{error_code::not_found,
                 fmt::format("cannot resolve '{}': {}", host, gai_strerror(failure))};
  endpoint place{.size = found->ai_addrlen};
  std::memcpy(&place.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return place;
}

void turn_on(const owned_fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

result<owned_fd> listen_at(const sockaddr* address, socklen_t size) {
  owned_fd made(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return tool::system_failure("create a socket", errno);
  turn_on(made, SOL_SOCKET, SO_REUSEADDR);
  // Programs that start a stub, GDB's test suite among them, try another port on these words.
  if (bind(made.get(), address, size) != 0 || listen(made.get(), 4) != 0)
    return error{error_code::system, fmt::format("Can't bind address: {}.", std::strerror(errno))};
  return made;
}

}  // namespace

result<listener> listener::on_network(const std::string& address) {
  endpoint place = BTS_TRY(resolve(address));
  if (!place.is_loopback())
    tool::warn(place.text() +
               " is not a loopback address: anyone who can reach it can run programs as you");
  owned_fd made = BTS_TRY(listen_at(place.address(), place.size));
  getsockname(made.get(), place.address(), &place.size);
  return listener(std::move(made), place.text());
}

result<listener> listener::on_path(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    return error{error_code::limit_exceeded, "the socket's path is too long: " + path,
                 "Set TMPDIR to a shorter one."};
  path.copy(address.sun_path, path.size());
  return listener(BTS_TRY(listen_at(reinterpret_cast<sockaddr*>(&address), sizeof address)), path);
}

result<owned_fd> listener::accept() {
  owned_fd peer(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!peer) return tool::system_failure("accept a connection", errno);
  BTS_TRY(check_peer(peer.get()));
  turn_on(peer, IPPROTO_TCP, TCP_NODELAY);
  return peer;
}

}  // namespace bts::gdb
