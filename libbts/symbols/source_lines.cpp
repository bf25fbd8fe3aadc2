// SPDX-License-Identifier: MIT
#include "symbols/source_lines.hpp"

#include <dwarf.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

#include <elfutils/libdwelf.h>

#include "symbols/function_names.hpp"

namespace bts {
namespace {

constexpr int max_scope_depth = 64;

std::string string_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&die, name, &attribute));
  return text ? text : "";
}

Dwarf_Word number_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) == 0 ? value : 0;
}

std::string function_name(Dwarf_Die& die) {
  const std::string linker_name = string_attribute(die, DW_AT_linkage_name);
  if (linker_name.starts_with("_Z")) return demangle(linker_name).name;
  const std::string name = string_attribute(die, DW_AT_name);
  return name.empty() ? "?" : name;
}

std::string full_path(Dwarf_Die& unit, const char* file) {
  if (!file) return {};
  const std::string directory = string_attribute(unit, DW_AT_comp_dir);
  return *file == '/' || !directory.starts_with('/') ? file : directory + "/" + file;
}

source_frame call_site_of(Dwarf_Die& unit, Dwarf_Die& inlined) {
  Dwarf_Files* files = nullptr;
  std::size_t count = 0;
  if (dwarf_getsrcfiles(&unit, &files, &count) != 0) return {};
  const Dwarf_Word file = number_attribute(inlined, DW_AT_call_file);
  return {.file = full_path(unit, dwarf_filesrc(files, file, nullptr, nullptr)),
          .line = static_cast<unsigned>(number_attribute(inlined, DW_AT_call_line))};
}

// Moves from a scope to its child that holds the address.
bool descend(Dwarf_Die& scope, std::uint64_t address) {
  Dwarf_Die child;
  for (int end = dwarf_child(&scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (dwarf_haspc(&child, address) > 0) {
      scope = child;
      return true;
    }
  }
  return false;
}

// An ELF image with only these strings, and the line table without which libdw refuses a file.
bytes image_of_strings(std::span<const std::uint8_t> strings) {
  constexpr char names[] = "\0.debug_line\0.debug_str";
  struct layout {
    Elf64_Ehdr header;
    Elf64_Shdr sections[4];
    char section_names[sizeof names];
  };
  const auto section = [](Elf64_Word name, Elf64_Word type, Elf64_Off offset, Elf64_Xword size) {
    return Elf64_Shdr{.sh_name = name, .sh_type = type, .sh_offset = offset, .sh_size = size};
  };
  layout start{.header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
                                      EV_CURRENT},
                          .e_version = EV_CURRENT,
                          .e_shoff = offsetof(layout, sections),
                          .e_shentsize = sizeof(Elf64_Shdr),
                          .e_shnum = 4,
                          .e_shstrndx = 1},
               .sections = {{},
                            section(0, SHT_STRTAB, offsetof(layout, section_names), sizeof names),
                            section(1, SHT_PROGBITS, 0, 1),
                            section(1 + sizeof ".debug_line", SHT_PROGBITS, sizeof(layout),
                                    strings.size())}};
  std::memcpy(start.section_names, names, sizeof names);
  bytes image(sizeof start + strings.size());
  std::memcpy(image.data(), &start, sizeof start);
  std::ranges::copy(strings, image.begin() + sizeof start);
  return image;
}

}  // namespace

source_lines::source_lines(const elf_image& image, file_finder& finder)
    : dwarf_(dwarf_begin_elf(image.handle(), DWARF_C_READ, nullptr)) {
  if (!dwarf_) {
    finder.warn("cannot read the debug information in " + image.path() + ": " + dwarf_errmsg(-1));
    return;
  }
  if (!attach_supplement(image, finder)) return;
  // Unlike dwarf_get_units(), this never opens the split units that a file names.
  std::size_t header_size = 0;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_nextcu(dwarf_.get(), at, &next, &header_size, nullptr, nullptr, nullptr) == 0;
       at = next) {
    Dwarf_Die unit;
    if (dwarf_offdie(dwarf_.get(), at + header_size, &unit)) add_ranges(unit, units_);
  }
  std::ranges::sort(units_, {}, &code_range::start);
}

// Left to itself, libdw would open whatever the file names, regular or not.
bool source_lines::attach_supplement(const elf_image& image, file_finder& finder) {
  const char* name = nullptr;
  const void* id = nullptr;
  const ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(dwarf_.get(), &name, &id);
  if (id_size <= 0) return true;
  const auto* id_bytes = static_cast<const std::uint8_t*>(id);
  supplement_image_ = finder.find_supplement(image, name, {id_bytes, id_bytes + id_size});
  if (supplement_image_)
    supplement_.reset(dwarf_begin_elf(supplement_image_->handle(), DWARF_C_READ, nullptr));
  else
    finder.warn("cannot find " + std::string(name) + ", which " + image.path() + " depends on");

  // A stand-in serves for a file that is missing, and for one that holds nothing but strings.
  if (!supplement_) {
    const elf_section* strings =
        supplement_image_ ? supplement_image_->section(".debug_str") : nullptr;
    if (strings) elf_compress(strings->handle, 0, 0);
    supplement_image_ = elf_image::from_bytes(
        image_of_strings(strings ? strings->contents() : std::span<const std::uint8_t>()));
    supplement_.reset(dwarf_begin_elf(supplement_image_->handle(), DWARF_C_READ, nullptr));
  }
  dwarf_setalt(dwarf_.get(), supplement_.get());
  return supplement_ != nullptr;
}

void source_lines::add_ranges(Dwarf_Die& die, range_index& index) {
  Dwarf_Addr base = 0, start = 0, end = 0;
  for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&die, at, &base, &start, &end)) > 0;)
    if (start != 0 && start < end)  // The linker leaves discarded code at address 0.
      index.push_back({start, end, die});
}

void source_lines::add_functions(Dwarf_Die& scope, int depth, range_index& index) {
  if (depth > max_scope_depth) return;
  Dwarf_Die child;
  for (int end = dwarf_child(&scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    const int tag = dwarf_tag(&child);
    if (tag == DW_TAG_subprogram) add_ranges(child, index);
    if (tag != DW_TAG_inlined_subroutine) add_functions(child, depth + 1, index);
  }
}

const source_lines::code_range* source_lines::find_range(const range_index& index,
                                                         std::uint64_t address) {
  const auto after = std::ranges::upper_bound(index, address, {}, &code_range::start);
  return after != index.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

// Outermost first.
std::vector<Dwarf_Die> source_lines::inlined_calls(Dwarf_Die& unit, std::uint64_t address) {
  const auto [entry, is_new] = functions_by_unit_.try_emplace(dwarf_dieoffset(&unit));
  if (is_new) {
    add_functions(unit, 0, entry->second);
    std::ranges::sort(entry->second, {}, &code_range::start);
  }
  std::vector<Dwarf_Die> calls;
  const code_range* function = find_range(entry->second, address);
  if (!function) return calls;
  for (Dwarf_Die scope = function->die; descend(scope, address);)
    if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine) calls.push_back(scope);
  return calls;
}

std::vector<source_frame> source_lines::find(std::uint64_t address) {
  const code_range* range = find_range(units_, address);
  if (!range) return {};
  Dwarf_Die unit = range->die;
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  int line = 0;
  if (!row || dwarf_lineno(row, &line) != 0) return {};

  std::vector<source_frame> frames = {
      {.file = full_path(unit, dwarf_linesrc(row, nullptr, nullptr)),
       .line = static_cast<unsigned>(line)}};
  for (std::vector<Dwarf_Die> calls = inlined_calls(unit, address); !calls.empty();
       calls.pop_back()) {
    frames.back().function = function_name(calls.back());
    frames.push_back(call_site_of(unit, calls.back()));
  }
  return frames;
}

}  // namespace bts
