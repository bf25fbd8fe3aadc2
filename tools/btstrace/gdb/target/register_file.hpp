// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <string_view>

#include <bts/session.hpp>

#include "register_layout.hpp"

namespace bts::gdb {

// A copy of a stopped thread's registers, by GDB's numbers. Values are little-endian bytes.
class register_file {
 public:
  static result<register_file> load(session& owner, pid_t tid);

  [[nodiscard]] const register_layout& layout() const;
  [[nodiscard]] bool is_32_bit() const;
  [[nodiscard]] std::uint64_t pc() const { return general_.rip; }

  result<std::string> read(std::uint64_t number);
  result<void> write(std::uint64_t number, std::string_view value);
  // Gives the thread what was written.
  result<void> store();

 private:
  register_file(session& owner, pid_t tid, const registers& general)
      : session_(&owner), tid_(tid), general_(general) {}

  // Also fetches the vector state, if that is where the register is.
  result<const register_slot*> find(std::uint64_t number);
  std::uint8_t* place_of(const register_slot& slot);

  session* session_;
  pid_t tid_;
  registers general_;
  bytes vector_state_;
  bool general_changed_ = false;
  bool vector_state_changed_ = false;
};

}  // namespace bts::gdb
