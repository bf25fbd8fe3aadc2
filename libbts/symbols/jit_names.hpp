// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <bts/symbols.hpp>

namespace bts {

// The lines of a perf map: "START SIZE name", both numbers in hexadecimal.
class jit_names {
 public:
  explicit jit_names(std::string_view text);

  // Every line that covers the address, in the order of the file. A map only grows, so there are
  // several if the memory was used again.
  std::vector<function_info*> find(std::uint64_t address);

  // Empty, or which lines could not be read.
  [[nodiscard]] std::string complaint() const;

 private:
  bool add_line(std::string_view line);

  std::vector<function_info> lines_;
  std::vector<function_info*> by_start_;
  std::vector<std::uint64_t> furthest_end_;  // Among by_start_[0] to by_start_[index].
  std::size_t bad_lines_ = 0;
  std::size_t first_bad_line_ = 0;
};

}  // namespace bts
