// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "symbols/dwarf_file.hpp"
#include "symbols/file_finder.hpp"

namespace bts {

// Lines and inlined calls, from the DWARF in `image`. All three arguments must outlive it.
class source_lines {
 public:
  source_lines(const module_info& module, const elf_image& image, file_finder& finder);

  // As resolver::source_frames(), but the last frame's function is left empty. `function` is what
  // the symbols say holds the address, or null.
  std::vector<source_frame> find(std::uint64_t address, const function_info* function);
  // Calls `visit` for each statement of the files whose paths `is_wanted`.
  using statement_visitor = std::function<void(std::uint64_t address, unsigned line)>;
  void visit_statements(const std::function<bool(const std::string&)>& is_wanted,
                        const statement_visitor& visit);
  // Has the finder look for every split unit now, and not when its code is first asked about.
  void find_split_units();

 private:
  struct code_range {
    std::uint64_t start;
    std::uint64_t end;
    Dwarf_Die entry;
  };
  // Sorted by start. libdw's own look-up needs .debug_aranges, which Clang does not write.
  using range_index = std::vector<code_range>;

  // What has been read of a compilation unit.
  struct unit_contents {
    std::unique_ptr<dwarf_file> split;
    // What ranges in `split` are relative to. libdw would take that from the skeleton.
    std::uint64_t range_base = 0;
    range_index functions;
  };

  static const code_range* find_range(const range_index& index, std::uint64_t address);
  static std::vector<Dwarf_Die> inlined_calls(const unit_contents& unit, std::uint64_t address,
                                              const function_info* function);
  void attach_supplement();
  void add_ranges(Dwarf_Die& entry, std::uint64_t base, range_index& index) const;
  void add_functions(Dwarf_Die& scope, int depth, unit_contents& unit) const;
  std::unique_ptr<dwarf_file> open_split_unit(Dwarf_Die& skeleton);
  const unit_contents& contents_of(Dwarf_Die& unit);

  const module_info& module_;
  const elf_image& image_;
  file_finder& finder_;
  std::unique_ptr<dwarf_file> supplement_;
  std::unique_ptr<dwarf_file> dwarf_;
  range_index units_;
  std::unordered_map<Dwarf_Off, unit_contents> contents_;
  bool has_missed_split_unit_ = false;
};

}  // namespace bts
