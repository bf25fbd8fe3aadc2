// SPDX-License-Identifier: MIT
#include "encoding.hpp"

#include <charconv>

namespace bts::gdb {
namespace {

constexpr char escape_mark = '}';
constexpr char escape_mask = 0x20;

}  // namespace

std::string to_hex(std::string_view data) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(data.size() * 2);
  for (const unsigned char byte : data) {
    text += digits[byte >> 4];
    text += digits[byte & 15];
  }
  return text;
}

std::optional<std::string> from_hex(std::string_view text) {
  if (text.size() % 2 != 0) return std::nullopt;
  std::string data;
  for (; !text.empty(); text.remove_prefix(2)) {
    const auto byte = parse_hex_number(text.substr(0, 2));
    if (!byte) return std::nullopt;
    data += static_cast<char>(*byte);
  }
  return data;
}

std::optional<std::uint64_t> parse_hex_number(std::string_view text) {
  std::uint64_t value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value, 16);
  if (failure != std::errc{} || end != text.end()) return std::nullopt;
  return value;
}

std::string escape(std::string_view data) {
  std::string text;
  text.reserve(data.size());
  for (const char byte : data) {
    const bool reserved = byte == '$' || byte == '#' || byte == '*' || byte == escape_mark;
    if (reserved) text += escape_mark;
    text += reserved ? static_cast<char>(byte ^ escape_mask) : byte;
  }
  return text;
}

std::optional<std::string> unescape(std::string_view text) {
  std::string data;
  bool escaped = false;
  for (const char byte : text) {
    if (escaped)
      data += static_cast<char>(byte ^ escape_mask);
    else if (byte != escape_mark)
      data += byte;
    escaped = !escaped && byte == escape_mark;
  }
  if (escaped) return std::nullopt;
  return data;
}

std::string escape_xml(std::string_view text) {
  std::string escaped;
  for (const char byte : text) {
    if (byte == '<' || byte == '>' || byte == '&' || byte == '"')
      escaped += "&#" + std::to_string(byte) + ';';
    else
      escaped += byte >= ' ' && byte <= '~' ? byte : '?';
  }
  return escaped;
}

}  // namespace bts::gdb
