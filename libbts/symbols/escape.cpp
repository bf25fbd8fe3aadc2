// SPDX-License-Identifier: MIT
#include <algorithm>
#include <bit>

#include <fmt/core.h>

#include <bts/escape.hpp>

namespace bts {
namespace {

struct character {
  std::uint32_t code = 0;
  std::size_t size = 0;  // 0 if the text does not begin with UTF-8.
};

bool is_continuation(char byte) {
  return (byte & 0xc0) == 0x80;
}

character first_character(std::string_view text) {
  constexpr std::uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) return {lead, 1};
  if (size == 1 || size > 4 || size > text.size()) return {};
  std::uint32_t code = lead & (0x7f >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) return {};
    code = code << 6 | (byte & 0x3f);
  }
  const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
  if (code < smallest[size] || code > 0x10ffff || is_surrogate) return {};
  return {code, size};
}

bool is_control(std::uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x200e || code == 0x200f ||
         (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

std::string escaped(std::string_view text, bool as_json) {
  std::string out;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    if (size == 0 || (!as_json && size == 1 && is_control(code))) {
      out += fmt::format("{}x{:02x}", as_json ? "\\\\" : "\\", static_cast<unsigned char>(text[0]));
    } else if (is_control(code)) {
      out += fmt::format("\\u{:04x}", code);
    } else {
      if (as_json && (code == '"' || code == '\\')) out += '\\';
      out += text.substr(0, size);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return out;
}

}  // namespace

std::string printable(std::string_view text) {
  return escaped(text, false);
}

std::string json_string(std::string_view text) {
  return '"' + escaped(text, true) + '"';
}

std::size_t display_width(std::string_view text) {
  return text.size() - std::ranges::count_if(text, is_continuation);
}

}  // namespace bts
