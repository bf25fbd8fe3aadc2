// SPDX-License-Identifier: MIT
// Reads the fields of one packet from left to right.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "request.hpp"

namespace bts::gdb {

// The first fault is kept and ends the input, so a parser reads on with harmless values and
// checks once, at the end.
class field_reader {
 public:
  explicit field_reader(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  // Empty if there was none.
  [[nodiscard]] const std::string& fault() const { return fault_; }
  void fail(std::string_view reason);

  // Consumes `text` if it comes next.
  bool skip(std::string_view text);
  // The same, but anything else is a fault. Returns the reader, for the field that follows.
  field_reader& after(std::string_view text);
  // Everything before the first of `delimiters`, or before the end.
  std::string_view until(std::string_view delimiters);

  std::uint64_t number();
  int small_number();  // One that fits an int.
  bool flag();
  thread_pattern thread();
  std::string hex_bytes();
  std::string hex_text();      // Bytes with no NUL among them.
  std::string binary_bytes();  // Up to the end.

 private:
  std::string_view hex_digits();
  int thread_part();

  std::string_view rest_;
  std::string fault_;
};

}  // namespace bts::gdb
