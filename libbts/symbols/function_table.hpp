// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "symbols/elf_symbols.hpp"
#include "symbols/unwind_table.hpp"

namespace bts {

// The functions of one module, by ELF address. Either image may be null; both must outlive it.
class function_table {
 public:
  function_table(const module_info& module, const elf_image* binary, const elf_image* debug_file);

  const function_info* find(std::uint64_t address);
  // Null without the binary.
  const unwind_table* unwinding();

 private:
  void settle_overlaps();
  const function_info* describe(const elf_symbol& symbol);
  const function_info* find_unnamed(std::uint64_t address);
  const function_info* find_whole(const elf_symbol& part);

  const module_info& module_;
  const elf_image* binary_;
  std::vector<elf_symbol> symbols_;  // By address, and disjoint.
  std::unordered_multimap<std::string_view, std::uint64_t> cold_owners_;
  std::optional<unwind_table> unwinding_;
  std::unordered_map<std::uint64_t, function_info> described_;  // By start.
};

}  // namespace bts
