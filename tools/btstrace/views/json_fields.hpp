// SPDX-License-Identifier: MIT
#pragma once

#include <concepts>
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

// `encode` gives an item's JSON.
template <typename Items, typename Encode>
std::string json_array(const Items& items, Encode encode) {
  std::string text;
  for (const auto& item : items) text.append(text.empty() ? "" : ",").append(encode(item));
  return "[" + text + "]";
}

}  // namespace bts::tool
