// SPDX-License-Identifier: MIT
#include "symbols/source_lines.hpp"

#include <dwarf.h>

#include <algorithm>
#include <cstddef>

#include "symbols/byte_reader.hpp"
#include "symbols/function_names.hpp"

namespace bts {
namespace {

constexpr int max_scope_depth = 64;

std::string inlined_function_name(Dwarf_Die& call) {
  const std::string symbol = string_attribute(call, DW_AT_linkage_name);
  if (std::string name = demangle(symbol).name; name != symbol) return name;
  const std::string name = string_attribute(call, DW_AT_name);
  return name.empty() ? "?" : name;
}

std::string full_path(Dwarf_Die& unit, const char* file) {
  if (!file) return {};
  const std::string directory = string_attribute(unit, DW_AT_comp_dir);
  return *file == '/' || !directory.starts_with('/') ? file : directory + "/" + file;
}

source_frame call_site_of(Dwarf_Die& unit, Dwarf_Die& call) {
  Dwarf_Files* files = nullptr;
  std::size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return {};
  const Dwarf_Word file = number_attribute(call, DW_AT_call_file);
  return {.file = full_path(unit, dwarf_filesrc(files, file, nullptr, nullptr)),
          .line = static_cast<unsigned>(number_attribute(call, DW_AT_call_line))};
}

// Calls visit(start, end) for each range of an entry's code. A list of ranges that sets no base of
// its own is taken to be relative to `unit_base`.
template <typename Visit>
void for_each_range(Dwarf_Die& entry, std::uint64_t unit_base, Visit visit) {
  const bool has_list = unit_base != 0 && dwarf_hasattr(&entry, DW_AT_ranges);
  Dwarf_Addr base = 0, start = 0, end = 0;
  for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &start, &end)) > 0;) {
    const std::uint64_t shift = has_list && base == 0 ? unit_base : 0;
    visit(start + shift, end + shift);
  }
}

// Moves from a scope to its child that holds the address.
bool descend(Dwarf_Die& scope, std::uint64_t unit_base, std::uint64_t address) {
  Dwarf_Die child;
  for (int last = dwarf_child(&scope, &child); last == 0; last = dwarf_siblingof(&child, &child)) {
    bool holds_address = false;
    for_each_range(child, unit_base, [&](std::uint64_t start, std::uint64_t end) {
      holds_address |= start <= address && address < end;
    });
    // A nested function is no part of the one around it, and may have been discarded.
    if (holds_address && dwarf_tag(&child) != DW_TAG_subprogram) {
      scope = child;
      return true;
    }
  }
  return false;
}

}  // namespace

source_lines::source_lines(const module_info& module, const elf_image& image, file_finder& finder)
    : module_(module), image_(image), finder_(finder), dwarf_(dwarf_file::open(image)) {
  if (image.debug_section(".debug_info").empty() || !dwarf_->handle()) {
    finder.warn("cannot read the debug information in " + image.path() +
                ": it is damaged, or compressed in an unknown way");
    return;
  }
  attach_supplement();
  for (Dwarf_Die& unit : dwarf_->units()) add_ranges(unit, 0, units_);
  std::ranges::sort(units_, {}, &code_range::start);
}

// The link is a file name and a build id. Without the file, lines remain and some names are lost.
void source_lines::attach_supplement() {
  const std::span<const std::uint8_t> link = image_.debug_section(".gnu_debugaltlink");
  if (link.empty()) return;
  byte_reader reader(link);
  const std::string name(reader.text());
  const auto id = link.subspan(reader.position());
  if (const elf_image* found = finder_.find_supplement(image_, name, {id.begin(), id.end()})) {
    supplement_ = dwarf_file::open(*found);
    dwarf_setalt(dwarf_->handle(), supplement_->handle());
  } else {
    finder_.warn("cannot find " + name + ", which " + image_.path() + " depends on");
  }
}

// Linkers leave discarded code at or near address 0, where no section of code is.
void source_lines::add_ranges(Dwarf_Die& entry, std::uint64_t base, range_index& index) const {
  for_each_range(entry, base, [&](std::uint64_t start, std::uint64_t end) {
    if (start < end && image_.holds_code(start)) index.push_back({start, end, entry});
  });
}

void source_lines::add_functions(Dwarf_Die& scope, int depth, unit_contents& unit) const {
  if (depth > max_scope_depth) return;
  Dwarf_Die child;
  for (int last = dwarf_child(&scope, &child); last == 0; last = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_ranges(child, unit.range_base, unit.functions);
    if (tag != DW_TAG_inlined_subroutine) add_functions(child, depth + 1, unit);
  }
}

std::unique_ptr<dwarf_file> source_lines::open_split_unit(Dwarf_Die& skeleton) {
  const std::uint64_t id = split_unit_id(skeleton);
  if (id == 0) return nullptr;
  const std::string name =
      string_attribute(skeleton, DW_AT_dwo_name) + string_attribute(skeleton, DW_AT_GNU_dwo_name);
  const std::string path = full_path(skeleton, name.c_str());
  const auto open_in = [&](const elf_image& file) {
    return dwarf_file::open_split(file, id, image_, skeleton);
  };
  const auto has_unit = [&](const elf_image& file) { return open_in(file) != nullptr; };
  if (const elf_image* file = finder_.find_split_unit(module_, path, id, has_unit))
    return open_in(*file);
  // A program may have thousands, which are mostly missing together.
  if (!std::exchange(has_missed_split_unit_, true))
    finder_.warn("split debug information of " + module_.name + " is missing or has changed (" +
                 path + "), so inlined calls are not shown");
  return nullptr;
}

void source_lines::find_split_units() {
  for (Dwarf_Die& unit : dwarf_->units()) open_split_unit(unit);
}

void source_lines::visit_statements(const std::function<bool(const std::string&)>& is_wanted,
                                    const statement_visitor& visit) {
  for (Dwarf_Die& unit : dwarf_->units()) {
    hide_discarded_lines(image_, unit);
    Dwarf_Lines* rows = nullptr;
    std::size_t count = 0;
    if (dwarf_getsrclines(&unit, &rows, &count) != 0) continue;
    std::unordered_map<const char*, bool> wanted_files;
    for (std::size_t index = 0; index < count; ++index) {
      Dwarf_Line* row = dwarf_onesrcline(rows, index);
      const char* file = dwarf_linesrc(row, nullptr, nullptr);
      const auto [known, is_new] = wanted_files.try_emplace(file);
      if (is_new) known->second = is_wanted(full_path(unit, file));
      Dwarf_Addr address = 0;
      int line = 0;
      bool is_statement = false, is_end = false;
      if (known->second && dwarf_linebeginstatement(row, &is_statement) == 0 && is_statement &&
          dwarf_lineendsequence(row, &is_end) == 0 && !is_end && dwarf_lineno(row, &line) == 0 &&
          dwarf_lineaddr(row, &address) == 0 && image_.holds_code(address))
        visit(address, static_cast<unsigned>(line));
    }
  }
}

const source_lines::unit_contents& source_lines::contents_of(Dwarf_Die& unit) {
  const auto [known, is_new] = contents_.try_emplace(dwarf_dieoffset(&unit));
  unit_contents& contents = known->second;
  if (!is_new) return contents;

  hide_discarded_lines(image_, unit);
  contents.split = open_split_unit(unit);
  if (contents.split) dwarf_lowpc(&unit, &contents.range_base);
  for (Dwarf_Die& top : contents.split ? contents.split->units() : std::vector{unit})
    add_functions(top, 0, contents);
  std::ranges::sort(contents.functions, {}, &code_range::start);
  return contents;
}

const source_lines::code_range* source_lines::find_range(const range_index& index,
                                                         std::uint64_t address) {
  const auto after = std::ranges::upper_bound(index, address, {}, &code_range::start);
  return after != index.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

// Outermost first.
std::vector<Dwarf_Die> source_lines::inlined_calls(const unit_contents& unit, std::uint64_t address,
                                                   const function_info* function) {
  // gold leaves a discarded function at its offset in its section, which may lie within another
  // function. The real one begins where its symbol does.
  const code_range* range = function ? find_range(unit.functions, function->start) : nullptr;
  if (!range || range->start != function->start || address >= range->end)
    range = find_range(unit.functions, address);
  std::vector<Dwarf_Die> calls;
  if (!range) return calls;
  for (Dwarf_Die scope = range->entry; descend(scope, unit.range_base, address);)
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) calls.push_back(scope);
  return calls;
}

std::vector<source_frame> source_lines::find(std::uint64_t address, const function_info* function) {
  const code_range* range = find_range(units_, address);
  if (!range) return {};
  Dwarf_Die unit = range->entry;
  const unit_contents& contents = contents_of(unit);
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  if (!row || dwarf_lineno(row, &line) != 0) return {};

  std::vector<source_frame> frames = {
      {.file = full_path(unit, dwarf_linesrc(row, nullptr, nullptr)),
       .line = static_cast<unsigned>(line)}};
  for (std::vector<Dwarf_Die> calls = inlined_calls(contents, address, function); !calls.empty();
       calls.pop_back()) {
    frames.back().function = inlined_function_name(calls.back());
    frames.push_back(call_site_of(unit, calls.back()));
  }
  return frames;
}

}  // namespace bts
