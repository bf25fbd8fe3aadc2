// SPDX-License-Identifier: MIT
#include "peer.hpp"

#include <arpa/inet.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <sstream>

#include <fmt/core.h>

#include "gdb/target/proc_files.hpp"
#include "messages.hpp"

namespace bts::gdb {
namespace {

// As /proc/net/tcp or /proc/net/tcp6 writes it.
std::string table_form(const endpoint& place, bool as_ipv6) {
  const in6_addr host = place.host();
  std::string text;
  for (int word = as_ipv6 ? 0 : 3; word < 4; ++word)
    text += fmt::format("{:08X}", host.s6_addr32[word]);
  return text + fmt::format(":{:04X}", place.port());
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

}  // namespace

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

}  // namespace bts::gdb
