// SPDX-License-Identifier: MIT
#pragma once

#include <string>

#include <bts/error.hpp>

#include "support/unique_fd.hpp"

namespace bts::gdb {

// A socket that GDB connects to. Whoever gets in can run any program as us.
class listener {
 public:
  // "HOST:PORT" or "[HOST]:PORT". No host means loopback, and port 0 a free port. Warns before it
  // listens anywhere but on loopback.
  static result<listener> on_network(const std::string& address);
  static result<listener> on_path(const std::string& path);

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  // Where it listens, with the real port.
  [[nodiscard]] const std::string& address() const { return address_; }

  // Refuses a peer on this machine that has another user id.
  result<unique_fd> accept();
  void close() { socket_ = unique_fd(); }

 private:
  listener(unique_fd socket, std::string address)
      : socket_(std::move(socket)), address_(std::move(address)) {}

  unique_fd socket_;
  std::string address_;
};

}  // namespace bts::gdb
