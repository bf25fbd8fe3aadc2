// SPDX-License-Identifier: MIT
// The code symbols of an ELF image, as they stand in it.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "symbols/elf_image.hpp"

namespace bts {

struct elf_symbol {
  std::uint64_t start = 0;
  std::uint64_t size = 0;         // 0 if it is not stated.
  std::uint64_t section_end = 0;  // The furthest that it can reach.
  std::string_view name;          // Lasts as long as the image.
  function_origin origin = function_origin::symbol;
  bool is_local = false;
  bool is_resolver = false;  // Of an indirect function, whose name it bears.
};

// From .symtab and .dynsym.
void add_symbols(const elf_image& image, std::vector<elf_symbol>& symbols);
// Each bears the name of the function that it leads to. Add the other symbols first.
void add_plt_entries(const elf_image& image, std::vector<elf_symbol>& symbols);

}  // namespace bts
