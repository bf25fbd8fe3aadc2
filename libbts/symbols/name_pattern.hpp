// SPDX-License-Identifier: MIT
// Comparing the name of a function, as a person types it, with the symbols of a file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace bts {

class name_pattern {
 public:
  enum class fit : std::uint8_t {
    none,
    without_scope,  // "area" for "shape::area".
    whole,
  };

  explicit name_pattern(std::string_view typed);

  [[nodiscard]] fit compare(std::string_view symbol) const;
  [[nodiscard]] bool has_scope() const { return wanted_.find("::") != std::string::npos; }

 private:
  [[nodiscard]] fit compare_spelling(std::string_view name) const;

  std::string typed_;
  std::string wanted_;    // With no space that makes no difference.
  std::string key_word_;  // Any symbol that fits has this in it, also while it is mangled.
  bool has_wildcards_ = false;
  bool needs_whole_ = false;  // It began with "::".
};

// Keeps the names that come nearest to one that matched nothing.
class name_suggestions {
 public:
  explicit name_suggestions(std::string_view typed);

  void consider(std::string_view symbol);
  // The nearest first.
  [[nodiscard]] std::vector<std::string> names() const;

 private:
  std::string word_;                                    // The last part, in lower case.
  std::set<std::pair<std::size_t, std::string>> best_;  // By distance.
};

}  // namespace bts
