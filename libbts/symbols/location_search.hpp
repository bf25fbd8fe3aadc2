// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>

#include "symbols/code_module.hpp"
#include "symbols/name_pattern.hpp"

namespace bts {

// Looks for a location, as <bts/code_search.hpp> describes one, in one module after another, and
// remembers why it has not been found.
class location_search {
 public:
  // invalid_argument if the text is no location.
  static result<location_search> parse(std::string_view text);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] bool is_function() const { return kind_ == kind::function; }
  // If not, find() gives the same ELF addresses wherever that file is mapped.
  [[nodiscard]] bool may_name_address_in(const code_mapping& mapping) const {
    return kind_ == kind::address && number_ >= mapping.start && number_ < mapping.end;
  }

  // The addresses within `mapping`, which is one of `module`'s, in order.
  std::vector<std::uint64_t> find(code_module& module, const code_mapping& mapping);

  // For a location that was not found. This takes longer than find().
  void gather_near_names(code_module& module);
  [[nodiscard]] std::vector<std::string> near_names() const { return suggestions_.names(); }
  [[nodiscard]] error failure() const;

 private:
  enum class kind : std::uint8_t { function, line, address, file_offset };

  explicit location_search(std::string_view text) : text_(text), name_(text), suggestions_(text) {}
  // These two give ELF addresses.
  std::vector<std::uint64_t> find_function(code_module& module);
  std::vector<std::uint64_t> find_line(code_module& module);
  std::vector<std::uint64_t> find_instruction(code_module& module, const code_mapping& mapping);

  std::string text_;
  kind kind_ = kind::function;
  name_pattern name_;
  std::string file_;  // Of source, or of code.
  std::uint64_t number_ = 0;

  name_suggestions suggestions_;
  // What has come closest to a match.
  std::string obstacle_;
  std::string way_around_;
  std::string stripped_program_;
};

}  // namespace bts
