// SPDX-License-Identifier: MIT
#include "field_reader.hpp"

#include <climits>

#include "encoding.hpp"

namespace bts::gdb {

void field_reader::fail(std::string_view reason) {
  if (fault_.empty()) fault_ = reason;
  rest_ = {};
}

bool field_reader::skip(std::string_view text) {
  if (!rest_.starts_with(text)) return false;
  rest_.remove_prefix(text.size());
  return true;
}

field_reader& field_reader::after(std::string_view text) {
  if (!skip(text)) fail("expected '" + std::string(text) + "'");
  return *this;
}

std::string_view field_reader::until(std::string_view delimiters) {
  const auto field = rest_.substr(0, rest_.find_first_of(delimiters));
  rest_.remove_prefix(field.size());
  return field;
}

std::string_view field_reader::hex_digits() {
  const auto field = rest_.substr(0, rest_.find_first_not_of("0123456789abcdefABCDEF"));
  rest_.remove_prefix(field.size());
  return field;
}

std::uint64_t field_reader::number() {
  const auto value = parse_hex_number(hex_digits());
  if (!value) fail("expected a hexadecimal number of at most 64 bits");
  return value.value_or(0);
}

int field_reader::small_number() {
  const std::uint64_t value = number();
  if (value <= INT_MAX) return static_cast<int>(value);
  fail("a number is too large");
  return 0;
}

bool field_reader::flag() {
  const std::uint64_t value = number();
  if (value > 1) fail("expected 0 or 1");
  return value == 1;
}

int field_reader::thread_part() {
  return skip("-1") ? -1 : small_number();
}

thread_pattern field_reader::thread() {
  if (!skip("p")) return {.tid = thread_part()};
  const int pid = thread_part();
  return {pid, skip(".") ? thread_part() : -1};
}

std::string field_reader::hex_bytes() {
  auto data = from_hex(hex_digits());
  if (!data) fail("an odd number of hexadecimal digits");
  return std::move(data).value_or("");
}

std::string field_reader::hex_text() {
  std::string text = hex_bytes();
  if (text.find('\0') != std::string::npos) fail("a NUL within a string");
  return text;
}

std::string field_reader::binary_bytes() {
  auto data = unescape(until(""));
  if (!data) fail("binary data ends in an escape");
  return std::move(data).value_or("");
}

}  // namespace bts::gdb
