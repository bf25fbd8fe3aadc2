// SPDX-License-Identifier: MIT
#include <utf8proc.h>

#include <algorithm>

#include <fmt/core.h>

#include <bts/escape.hpp>

namespace bts {
namespace {

struct character {
  utf8proc_int32_t code = 0;
  std::size_t size = 0;  // 0 if the text does not begin with UTF-8.
};

character first_character(std::string_view text) {
  character first;
  const utf8proc_ssize_t size = utf8proc_iterate(
      reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &first.code);
  first.size = std::max<utf8proc_ssize_t>(size, 0);
  return first;
}

// Whether it drives a terminal, breaks the line or changes the direction of writing.
bool is_control(utf8proc_int32_t code) {
  constexpr utf8proc_int32_t left_to_right_mark = 0x200e, right_to_left_mark = 0x200f;
  const utf8proc_property_t& about = *utf8proc_get_property(code);
  switch (about.bidi_class) {
    case UTF8PROC_BIDI_CLASS_LRE:
    case UTF8PROC_BIDI_CLASS_LRO:
    case UTF8PROC_BIDI_CLASS_LRI:
    case UTF8PROC_BIDI_CLASS_RLE:
    case UTF8PROC_BIDI_CLASS_RLO:
    case UTF8PROC_BIDI_CLASS_RLI:
    case UTF8PROC_BIDI_CLASS_FSI:
    case UTF8PROC_BIDI_CLASS_PDF:
    case UTF8PROC_BIDI_CLASS_PDI:
      return true;
    default:
      return about.category == UTF8PROC_CATEGORY_CC || about.category == UTF8PROC_CATEGORY_ZL ||
             about.category == UTF8PROC_CATEGORY_ZP || code == left_to_right_mark ||
             code == right_to_left_mark;
  }
}

// Nearly all text is, and views print millions of names.
bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char next) { return next >= ' ' && next <= '~'; });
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
  return is_plain_ascii(text) ? std::string(text) : escaped(text, false);
}

std::string json_string(std::string_view text) {
  const bool is_plain =
      is_plain_ascii(text) && text.find_first_of("\"\\") == std::string_view::npos;
  return '"' + (is_plain ? std::string(text) : escaped(text, true)) + '"';
}

std::size_t display_width(std::string_view text) {
  if (is_plain_ascii(text)) return text.size();
  std::size_t width = 0;
  while (!text.empty()) {
    const auto [code, size] = first_character(text);
    width += size == 0 ? 1 : utf8proc_charwidth(code);
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return width;
}

}  // namespace bts
