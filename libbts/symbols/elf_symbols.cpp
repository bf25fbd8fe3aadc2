// SPDX-License-Identifier: MIT
#include "symbols/elf_symbols.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <unordered_map>

namespace bts {
namespace {

using slot_names = std::unordered_map<std::uint64_t, std::string_view>;

// Without the version that a symbol table may append.
std::string_view symbol_name(const elf_image& image, const elf_section& table,
                             const GElf_Sym& symbol) {
  const char* text = elf_strptr(image.handle(), table.header.sh_link, symbol.st_name);
  const std::string_view name = text ? text : "";
  return name.substr(0, name.find('@', 1));
}

std::optional<GElf_Rela> read_relocation(const elf_image& image, const elf_section& section,
                                         int index) {
  GElf_Rela full;
  if (section.header.sh_type == SHT_RELA)
    return gelf_getrela(section.data(), index, &full) ? std::optional(full) : std::nullopt;
  GElf_Rel brief;
  if (section.header.sh_type != SHT_REL || !gelf_getrel(section.data(), index, &brief))
    return std::nullopt;
  std::uint32_t addend = 0;
  if (const auto slot = image.at_address(brief.r_offset); slot.size() >= sizeof addend)
    std::memcpy(&addend, slot.data(), sizeof addend);
  return GElf_Rela{brief.r_offset, brief.r_info, addend};
}

// The function that each slot of the global offset table leads to.
slot_names name_slots(const elf_image& image, const std::vector<elf_symbol>& symbols) {
  slot_names resolvers;
  for (const elf_symbol& symbol : symbols) {
    if (!symbol.is_resolver) continue;
    std::string_view& name = resolvers[symbol.start];
    if (name.empty() || (name.starts_with('_') && !symbol.name.starts_with('_')))
      name = symbol.name;
  }
  const unsigned indirect = image.is_32_bit() ? R_386_IRELATIVE : R_X86_64_IRELATIVE;
  slot_names names;
  for (const elf_section& section : image.sections()) {
    if (section.header.sh_link >= image.sections().size()) continue;
    const elf_section& table = image.sections()[section.header.sh_link];
    for (int index = 0; const auto relocation = read_relocation(image, section, index); ++index) {
      const auto number = static_cast<int>(GELF_R_SYM(relocation->r_info));
      GElf_Sym symbol;
      if (GELF_R_TYPE(relocation->r_info) == indirect)
        names[relocation->r_offset] = resolvers[relocation->r_addend];
      else if (number != 0 && gelf_getsym(table.data(), number, &symbol))
        names[relocation->r_offset] = symbol_name(image, table, symbol);
    }
  }
  return names;
}

// The slot that the entry jumps through. Linkers put different things before that jump, so each
// offset is tried; only a true jump will name a slot that has a relocation.
std::string_view name_plt_entry(const elf_image& image, std::span<const std::uint8_t> code,
                                std::uint64_t address, std::uint64_t ebx, const slot_names& names) {
  constexpr std::size_t jump_size = 6;
  constexpr std::uint8_t through_address = 0x25, through_ebx = 0xa3;
  for (std::size_t at = 0; at + jump_size <= code.size(); ++at) {
    if (code[at] != 0xff || (code[at + 1] != through_address && code[at + 1] != through_ebx))
      continue;
    std::int32_t displacement = 0;
    std::memcpy(&displacement, &code[at + 2], sizeof displacement);
    std::uint64_t slot = address + at + jump_size + displacement;
    if (image.is_32_bit()) {
      const std::uint64_t base = code[at + 1] == through_ebx ? ebx : 0;
      slot = static_cast<std::uint32_t>(base + displacement);
    }
    if (const auto found = names.find(slot); found != names.end()) return found->second;
  }
  return {};
}

// Entries that bind at once take 8 bytes, unless they begin with ENDBR.
std::size_t plt_entry_size(const elf_image& image, const elf_section& section) {
  const auto code = section.contents();
  const bool has_no_lazy_part = section.name == ".plt.got" || !image.section(".dynamic");
  return has_no_lazy_part && code.size() >= 8 && code[0] == 0xff && code[6] == 0x66 ? 8 : 16;
}

std::vector<elf_symbol> read_plt_entries(const elf_image& image, std::uint64_t ebx,
                                         const slot_names& names) {
  std::vector<elf_symbol> entries;
  for (const elf_section& section : image.sections()) {
    if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
    const auto code = section.contents();
    const std::size_t size = plt_entry_size(image, section);
    for (std::size_t at = 0; at + size <= code.size(); at += size) {
      const std::uint64_t address = section.header.sh_addr + at;
      entries.push_back({address, size, address + size,
                         name_plt_entry(image, code.subspan(at, size), address, ebx, names),
                         function_origin::plt_entry});
    }
  }
  return entries;
}

}  // namespace

void add_symbols(const elf_image& image, std::vector<elf_symbol>& symbols) {
  for (const elf_section& table : image.sections()) {
    if (table.header.sh_type != SHT_SYMTAB && table.header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = table.data();
    GElf_Sym symbol;
    for (int index = 1; gelf_getsym(data, index, &symbol); ++index) {
      const int type = GELF_ST_TYPE(symbol.st_info);
      if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) continue;
      if (symbol.st_shndx >= image.sections().size()) continue;
      const GElf_Shdr& home = image.sections()[symbol.st_shndx].header;
      const std::string_view name = symbol_name(image, table, symbol);
      if ((home.sh_flags & SHF_EXECINSTR) == 0 || name.empty()) continue;
      const bool is_label = type == STT_NOTYPE && symbol.st_size == 0;
      symbols.push_back({symbol.st_value, symbol.st_size, home.sh_addr + home.sh_size, name,
                         is_label ? function_origin::label : function_origin::symbol,
                         GELF_ST_BIND(symbol.st_info) == STB_LOCAL, type == STT_GNU_IFUNC});
    }
  }
}

// In i386 code %ebx points to .got.plt or, with some linkers, to .got: the better fit tells which.
void add_plt_entries(const elf_image& image, std::vector<elf_symbol>& symbols) {
  const slot_names names = name_slots(image, symbols);
  const auto read_with = [&](std::string_view table_name) {
    const elf_section* table = image.section(table_name);
    return read_plt_entries(image, table ? table->header.sh_addr : 0, names);
  };
  const auto unnamed = [](const std::vector<elf_symbol>& entries) {
    return std::ranges::count(entries, std::string_view(), &elf_symbol::name);
  };
  std::vector<elf_symbol> entries = read_with(".got.plt");
  if (image.is_32_bit())
    if (auto others = read_with(".got"); unnamed(others) < unnamed(entries)) entries.swap(others);
  symbols.insert(symbols.end(), entries.begin(), entries.end());
}

}  // namespace bts
