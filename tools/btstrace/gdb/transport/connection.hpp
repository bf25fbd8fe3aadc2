// SPDX-License-Identifier: MIT
#pragma once

#include <poll.h>

#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include <bts/error.hpp>

#include "gdb/protocol/wire.hpp"
#include "support/unique_fd.hpp"

namespace bts::gdb {

// The byte stream to GDB. It never blocks: traced threads need serving whatever GDB does.
class connection {
 public:
  explicit connection(unique_fd socket) : input_(std::move(socket)) {}
  // Moves standard input and output out of the programs' way: they get /dev/null and standard
  // error.
  static result<connection> take_standard_streams();

  // What to poll for. Nothing is read while output waits, which bounds both buffers.
  [[nodiscard]] pollfd wanted() const;
  // Call when that is ready.
  void transfer();

  [[nodiscard]] bool has_frame() const { return !frames_.empty() && unsent_.empty(); }
  frame take_frame();
  void send(std::string_view data);
  [[nodiscard]] bool is_closed() const { return closed_; }

 private:
  [[nodiscard]] int output() const { return output_ ? output_.get() : input_.get(); }
  void receive();
  void flush();

  unique_fd input_;
  unique_fd output_;  // Unless it is the same.
  frame_decoder decoder_;
  std::deque<frame> frames_;
  std::string unsent_;
  bool closed_ = false;
};

}  // namespace bts::gdb
