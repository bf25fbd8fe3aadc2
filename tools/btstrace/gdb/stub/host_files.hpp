// SPDX-License-Identifier: MIT
#pragma once

#include <map>
#include <string>

#include "gdb/inferior.hpp"

namespace bts::gdb {

// Lets GDB read files here: the program, its libraries, and /proc. Nothing can be written.
// Each call returns the reply, which carries its own form of error.
class host_files {
 public:
  explicit host_files(inferior& target) : target_(target) {}

  std::string serve(const request::file_system& asked);
  std::string serve(const request::file_open& asked);
  std::string serve(const request::file_read& asked);
  std::string serve(const request::file_status& asked);
  std::string serve(const request::file_close& asked);
  std::string serve(const request::file_read_link& asked);

 private:
  // -1, which no system call accepts, unless GDB opened it.
  [[nodiscard]] int checked(int descriptor) const;

  inferior& target_;
  pid_t viewer_ = 0;  // The process whose view of the files GDB has asked for.
  std::map<int, unique_fd> open_files_;
};

}  // namespace bts::gdb
