// SPDX-License-Identifier: MIT
// Who is at the other end of a socket.
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <string>

#include <bts/error.hpp>

namespace bts::gdb {

// An IPv4 or IPv6 address with a port.
struct endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* address() { return reinterpret_cast<sockaddr*>(&storage); }
  // An IPv4 address is mapped.
  [[nodiscard]] in6_addr host() const;
  [[nodiscard]] std::uint16_t port() const;
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] std::string text() const;
};

// Fails if the peer is on this machine and is not ours, or came over loopback and can't be
// identified. Of a peer on another machine nothing can be known, and it passes.
result<void> check_peer(int socket);

}  // namespace bts::gdb
