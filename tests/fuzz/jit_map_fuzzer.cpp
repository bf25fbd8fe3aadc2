// SPDX-License-Identifier: MIT
// Parses a perf map, and looks up every number in it.
#include <algorithm>
#include <charconv>

#include "require.hpp"
#include "symbols/jit_names.hpp"

namespace {

constexpr std::size_t max_lookups = 64;

std::vector<std::uint64_t> numbers_in(std::string_view text) {
  std::vector<std::uint64_t> numbers;
  for (const char* at = text.begin(); at != text.end() && numbers.size() < max_lookups;) {
    std::uint64_t value = 0;
    at = std::max(std::from_chars(at, text.end(), value, 16).ptr, at + 1);
    if (value != 0) numbers.push_back(value);
  }
  return numbers;
}

void check_lookup(bts::jit_names& names, std::uint64_t address) {
  for (bts::function_info* line : names.find(address)) {
    require(address - line->start < line->size, "a line that is found covers the address");
    for (const std::uint64_t end : {line->start, line->start + line->size - 1})
      require(std::ranges::count(names.find(end), line) == 1, "a line is found at both its ends");
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  bts::jit_names names(text);
  for (const std::uint64_t address : numbers_in(text)) check_lookup(names, address);

  bts::jit_names longer(std::string(text) + "\n1000 10 last\n");
  const auto found = longer.find(0x1008);
  require(!found.empty() && found.back()->name == "last", "no line spoils those after it");
  return 0;
}
