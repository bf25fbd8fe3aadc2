// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "symbols/go_table.hpp"
#include "symbols/unwind_table.hpp"

namespace bts {

// A symbol of code, as it stands in an ELF image.
struct elf_symbol {
  std::uint64_t start = 0;
  std::uint64_t size = 0;         // 0 if it is not stated.
  std::uint64_t section_end = 0;  // The furthest that it can reach.
  std::string_view name;          // Lasts as long as the image.
  function_origin origin = function_origin::symbol;
  bool is_local = false;
  bool is_resolver = false;  // Of an indirect function, whose name it bears.
  int source_file = 0;       // The same for the local symbols of one source file.
};

// The functions of one module, by ELF address.
class function_table {
 public:
  // Any of the pointers may be null. What they point to must outlive the table.
  function_table(const module_info& module, const elf_image* binary, const elf_image* debug_file,
                 const go_table* go_functions);

  const function_info* find(std::uint64_t address);
  // Those that have a symbol, by address.
  std::vector<const function_info*> all();
  // As they stand in the files, with all the names of an address, in no order.
  [[nodiscard]] std::vector<elf_symbol> symbols() const;
  // Null without the binary.
  const unwind_table* unwinding();

 private:
  void settle_overlaps();
  const function_info* describe(const elf_symbol& symbol);
  const function_info* find_unnamed(std::uint64_t address);
  const function_info* find_whole(const elf_symbol& part);

  const module_info& module_;
  const elf_image* binary_;
  std::unique_ptr<elf_image> mini_debug_info_;
  std::vector<elf_symbol> symbols_;  // By address, and disjoint.
  std::vector<elf_symbol> aliases_;  // The others.
  std::unordered_multimap<std::string_view, elf_symbol> split_functions_;  // By name.
  std::optional<unwind_table> unwinding_;
  std::unordered_map<std::uint64_t, function_info> described_;  // By start.
};

}  // namespace bts
