// SPDX-License-Identifier: MIT
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <bts/escape.hpp>

#include "views/wording.hpp"

namespace bts::tool {

// Members of a JSON object, in order. Text from the traced program may hold any bytes, which
// json_string() keeps and a JSON library would refuse.
class json_fields {
 public:
  explicit json_fields(std::string_view prefix = {}) : prefix_(prefix) {}

  json_fields& raw(std::string_view key, std::string_view value) {
    text_.append(",\"").append(prefix_).append(key).append("\":").append(value);
    return *this;
  }
  json_fields& text(std::string_view key, std::string_view value) {
    return raw(key, json_string(value));
  }
  json_fields& address(std::string_view key, std::uint64_t value) {
    return text(key, address_text(value));
  }
  json_fields& number(std::string_view key, std::integral auto value) {
    return raw(key, std::to_string(value));
  }
  json_fields& flag(std::string_view key, bool value) { return raw(key, value ? "true" : "false"); }
  json_fields& range(std::uint64_t start, std::uint64_t end) {
    return address("start", start).address("end", end);
  }
  // The members, each with a comma before it.
  std::string take() { return std::move(text_); }
  // A whole object.
  [[nodiscard]] std::string object() const {
    return "{" + text_.substr(text_.empty() ? 0 : 1) + "}";
  }

 private:
  std::string_view prefix_;
  std::string text_;
};

// The members of "any place" in docs/views.md.
inline json_fields& add_place(json_fields& fields, resolver& code, const place& where,
                              std::size_t inline_depth = 0) {
  const auto frames = code.source_frames(where).subspan(inline_depth);
  if (frames.size() > 1)
    fields.text("function", frames[0].function).flag("inlined", true);
  else if (where.function && where.function->has_name())
    fields.text("function", where.function->name);
  if (!frames.empty() && !frames[0].file.empty()) fields.text("file", frames[0].file);
  if (!frames.empty() && frames[0].line != 0) fields.number("line", frames[0].line);
  fields.address("address", where.address);
  if (where.module) fields.text("module", where.module->path).address("offset", where.file_offset);
  return where.ambiguous ? fields.flag("ambiguous", true) : fields;
}

// `encode` gives an item's JSON.
template <typename Items, typename Encode>
std::string json_array(const Items& items, Encode encode) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ",").append(encode(item));
  return "[" + text + "]";
}

}  // namespace bts::tool
