// SPDX-License-Identifier: MIT
#include "listener.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstring>
#include <optional>
#include <sstream>

#include <fmt/core.h>

#include "messages.hpp"
#include "support/proc_files.hpp"

namespace bts::gdb {
namespace {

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

in6_addr endpoint::host() const {
  if (storage.ss_family == AF_INET6)
    return reinterpret_cast<const sockaddr_in6*>(&storage)->sin6_addr;
  in6_addr mapped{};
  mapped.s6_addr16[5] = 0xffff;
  mapped.s6_addr32[3] = reinterpret_cast<const sockaddr_in*>(&storage)->sin_addr.s_addr;
  return mapped;
}

std::uint16_t endpoint::port() const {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  std::uint16_t in_network_order = 0;
  std::memcpy(&in_network_order,
              reinterpret_cast<const char*>(&storage) + offsetof(sockaddr_in, sin_port),
              sizeof in_network_order);
  return ntohs(in_network_order);
}

bool endpoint::is_loopback() const {
  const in6_addr address = host();
  return IN6_IS_ADDR_LOOPBACK(&address) ||
         (IN6_IS_ADDR_V4MAPPED(&address) && address.s6_addr[12] == IN_LOOPBACKNET);
}

std::string endpoint::text() const {
  const in6_addr address = host();
  char name[INET6_ADDRSTRLEN] = "";
  if (storage.ss_family == AF_INET6)
    return fmt::format("[{}]:{}", inet_ntop(AF_INET6, &address, name, sizeof name), port());
  return fmt::format("{}:{}", inet_ntop(AF_INET, &address.s6_addr32[3], name, sizeof name), port());
}

// As /proc/net/tcp or /proc/net/tcp6 writes it.
std::string table_form(const endpoint& where, bool as_ipv6) {
  const in6_addr host = where.host();
  std::string text;
  for (int word = as_ipv6 ? 0 : 3; word < 4; ++word)
    text += fmt::format("{:08X}", host.s6_addr32[word]);
  return text + fmt::format(":{:04X}", where.port());
}

// TCP has no SO_PEERCRED, but the kernel lists the peer's socket if it is on this machine.
std::optional<uid_t> find_owner(const endpoint& theirs, const endpoint& ours, bool in_ipv6_table) {
  const auto table = read_whole_file(in_ipv6_table ? "/proc/net/tcp6" : "/proc/net/tcp");
  if (!table) return std::nullopt;
  const std::size_t row =
      table->find(' ' + table_form(theirs, in_ipv6_table) + ' ' + table_form(ours, in_ipv6_table));
  if (row == std::string::npos) return std::nullopt;
  std::istringstream fields(table->substr(row, table->find('\n', row) - row));
  std::string skipped;
  uid_t owner = 0;
  std::uint64_t inode = 0;
  // The two addresses, the state, the queues, the timer and the retransmissions come first.
  for (int count = 0; count < 6; ++count) fields >> skipped;
  fields >> owner >> skipped >> inode;
  // A socket that was closed has no inode, and is listed as root's whoever made it.
  constexpr auto nobody = static_cast<uid_t>(-1);
  return fields && inode != 0 ? owner : nobody;
}

std::optional<uid_t> find_owner(const endpoint& theirs, const endpoint& ours) {
  const in6_addr host = theirs.host();
  // The tables are read in pieces, and can lose a row when other sockets close meanwhile.
  for (int attempt = 0; attempt < 3; ++attempt) {
    if (IN6_IS_ADDR_V4MAPPED(&host))
      if (const auto owner = find_owner(theirs, ours, false)) return owner;
    if (const auto owner = find_owner(theirs, ours, true)) return owner;
  }
  return std::nullopt;
}

result<void> check_owner(std::optional<uid_t> owner) {
  if (owner == geteuid()) return {};
  if (!owner || *owner == static_cast<uid_t>(-1))
    return error{error_code::permission_denied, "refused a connection whose user can't be told"};
  return error{error_code::permission_denied,
               fmt::format("refused a connection from user {}: only user {} may connect", *owner,
                           geteuid())};
}

// Fails if the peer is on this machine and is not ours, or came over loopback and can't be
// identified. Of a peer on another machine nothing can be known, and it passes.
result<void> check_peer(int socket) {
  endpoint ours;
  endpoint theirs;
  if (getsockname(socket, ours.address(), &ours.size) != 0 ||
      getpeername(socket, theirs.address(), &theirs.size) != 0)
    return tool::system_failure("identify a connection", errno);

  if (ours.storage.ss_family == AF_UNIX) {
    ucred credentials{};
    socklen_t size = sizeof credentials;
    const bool known = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) == 0;
    return check_owner(known ? std::optional(credentials.uid) : std::nullopt);
  }
  const auto owner = find_owner(theirs, ours);
  if (!owner && !ours.is_loopback() && !theirs.is_loopback()) return {};
  return check_owner(owner);
}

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
  endpoint where{.size = found->ai_addrlen};
  std::memcpy(&where.storage, found->ai_addr, found->ai_addrlen);
  freeaddrinfo(found);
  return where;
}

void turn_on(const unique_fd& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

result<unique_fd> listen_at(const sockaddr* address, socklen_t size) {
  unique_fd made(socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!made) return tool::system_failure("create a socket", errno);
  turn_on(made, SOL_SOCKET, SO_REUSEADDR);
  // Programs that start a stub, GDB's test suite among them, try another port on these words.
  if (bind(made.get(), address, size) != 0 || listen(made.get(), 4) != 0)
    return error{error_code::system, fmt::format("Can't bind address: {}.", std::strerror(errno))};
  return made;
}

}  // namespace

result<listener> listener::on_network(const std::string& address) {
  endpoint where = BTS_TRY(resolve(address));
  if (!where.is_loopback())
    tool::warn(where.text() +
               " is not a loopback address: anyone who can reach it can run programs as you");
  unique_fd made = BTS_TRY(listen_at(where.address(), where.size));
  getsockname(made.get(), where.address(), &where.size);
  return listener(std::move(made), where.text());
}

result<listener> listener::on_path(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path)
    return error{error_code::limit_exceeded, "the socket's path is too long: " + path,
                 "Set TMPDIR to a shorter one."};
  path.copy(address.sun_path, path.size());
  return listener(BTS_TRY(listen_at(reinterpret_cast<sockaddr*>(&address), sizeof address)), path);
}

result<unique_fd> listener::accept() {
  unique_fd peer(accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!peer) return tool::system_failure("accept a connection", errno);
  BTS_TRY(check_peer(peer.get()));
  turn_on(peer, IPPROTO_TCP, TCP_NODELAY);
  return peer;
}

}  // namespace bts::gdb
