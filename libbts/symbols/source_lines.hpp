// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include <elfutils/libdw.h>

#include "symbols/file_finder.hpp"

namespace bts {

// Lines and inlined calls, from the DWARF of an image that must outlive it.
class source_lines {
 public:
  source_lines(const elf_image& image, file_finder& finder);

  // As resolver::source_frames(), but the last frame's function is left empty.
  std::vector<source_frame> find(std::uint64_t address);

 private:
  struct dwarf_closer {
    void operator()(Dwarf* dwarf) const { dwarf_end(dwarf); }
  };
  struct code_range {
    std::uint64_t start;
    std::uint64_t end;
    Dwarf_Die die;
  };
  // Sorted by start. libdw's own look-up needs .debug_aranges, which Clang does not write.
  using range_index = std::vector<code_range>;

  static void add_ranges(Dwarf_Die& die, range_index& index);
  static void add_functions(Dwarf_Die& scope, int depth, range_index& index);
  static const code_range* find_range(const range_index& index, std::uint64_t address);
  bool attach_supplement(const elf_image& image, file_finder& finder);
  std::vector<Dwarf_Die> inlined_calls(Dwarf_Die& unit, std::uint64_t address);

  std::unique_ptr<elf_image> supplement_image_;
  std::unique_ptr<Dwarf, dwarf_closer> supplement_;
  std::unique_ptr<Dwarf, dwarf_closer> dwarf_;
  range_index units_;
  std::unordered_map<Dwarf_Off, range_index> functions_by_unit_;
};

}  // namespace bts
