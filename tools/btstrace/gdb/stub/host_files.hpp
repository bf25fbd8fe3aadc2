// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <string>

#include "gdb/owned_fd.hpp"
#include "gdb/protocol/request.hpp"

namespace bts::gdb {

// Lets GDB read files here: the program, its libraries, and /proc. Nothing can be written.
// Each call returns the reply, which carries its own form of error.
class host_files {
 public:
  std::string serve(const request::file_system& asked);
  std::string serve(const request::file_open& asked);
  std::string serve(const request::file_read& asked);
  std::string serve(const request::file_status& asked);
  std::string serve(const request::file_close& asked);
  std::string serve(const request::file_read_link& asked);

 private:
  // -1, which no system call accepts, unless GDB opened it.
  [[nodiscard]] int checked(int descriptor) const;

  owned_fd root_;  // Of a process in another mount namespace.
  std::map<int, owned_fd> open_files_;
};

}  // namespace bts::gdb
