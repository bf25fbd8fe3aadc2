// SPDX-License-Identifier: MIT
#include "symbols/dwarf_file.hpp"

#include <dwarf.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "symbols/byte_reader.hpp"

namespace bts {
namespace {

// An ELF image with a section of one byte for each name.
bytes image_with_sections(const std::vector<std::string>& names) {
  const std::size_t count = names.size() + 2;  // With the null section and that of the names.
  const std::size_t names_offset = sizeof(Elf64_Ehdr) + count * sizeof(Elf64_Shdr);
  std::vector<Elf64_Shdr> sections(2);
  std::string text(1, '\0');
  for (const std::string& name : names) {
    sections.push_back(
        {.sh_name = static_cast<Elf64_Word>(text.size()), .sh_type = SHT_PROGBITS, .sh_size = 1});
    text += name + '\0';
  }
  sections[1] = {.sh_type = SHT_STRTAB, .sh_offset = names_offset, .sh_size = text.size()};
  const Elf64_Ehdr header{
      .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
      .e_machine = EM_X86_64,
      .e_version = EV_CURRENT,
      .e_shoff = sizeof header,
      .e_shentsize = sizeof(Elf64_Shdr),
      .e_shnum = static_cast<Elf64_Half>(count),
      .e_shstrndx = 1};
  bytes image(names_offset + text.size());
  std::memcpy(image.data(), &header, sizeof header);
  std::memcpy(&image[sizeof header], sections.data(), count * sizeof(Elf64_Shdr));
  std::ranges::copy(text, &image[names_offset]);
  return image;
}

// The index of a .dwp package (DWARF 5, section 7.3.5), which libdw reads only since 0.191. It has
// a row for each unit, and a column for each section in which units have a part of their own.
class package_index {
 public:
  explicit package_index(std::span<const std::uint8_t> table) : table_(table) {
    byte_reader header(table);
    version_ = header.fixed(4);
    columns_ = std::min<std::uint64_t>(header.fixed(4), table.size());
    rows_ = header.fixed(4);
    slots_ = std::min<std::uint64_t>(header.fixed(4), table.size());
  }

  // Counted from 1; 0 if the package lacks the unit.
  [[nodiscard]] std::uint64_t row_of(std::uint64_t id) const {
    const std::uint64_t stride = id >> 32 | 1;
    for (std::uint64_t probe = 0; probe < slots_; ++probe) {
      const std::uint64_t slot = (id + probe * stride) & (slots_ - 1);
      const std::uint64_t row = byte_reader(table_, header_size + 8 * slots_ + 4 * slot).fixed(4);
      if (row == 0 || byte_reader(table_, header_size + 8 * slot).fixed(8) == id) return row;
    }
    return 0;
  }

  [[nodiscard]] std::span<std::uint8_t> part(std::span<std::uint8_t> section, unsigned kind,
                                             std::uint64_t row) const {
    if (kind == DW_SECT_RNGLISTS && version_ < 5) return {};  // The number then meant macros.
    for (std::uint64_t column = 0; column < columns_; ++column)
      if (cell(0, column) == kind)
        return part_of(section, cell(row, column), cell(rows_ + row, column));
    return {};
  }

 private:
  static constexpr std::uint64_t header_size = 16;

  // Row 0 has the kinds of section. Then come each unit's offsets, and then each unit's sizes.
  [[nodiscard]] std::uint64_t cell(std::uint64_t row, std::uint64_t column) const {
    return byte_reader(table_, header_size + 12 * slots_ + 4 * (row * columns_ + column)).fixed(4);
  }

  std::span<const std::uint8_t> table_;
  std::uint64_t version_, columns_, rows_, slots_;
};

struct line_program {
  std::span<std::uint8_t> opcodes;
  std::span<const std::uint8_t> operand_counts;  // Of the standard opcodes, from opcode 1 on.
};

// Skips the header of a line table (DWARF 5, section 6.2.4).
line_program find_line_program(std::span<std::uint8_t> table) {
  byte_reader header(table);
  std::uint64_t length = header.fixed(4);
  const unsigned offset_size = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
  if (offset_size == 8) length = header.fixed(8);
  table = table.first(header.position() + part_of(table, header.position(), length).size());
  const std::uint64_t version = header.fixed(2);
  header.skip(version >= 5 ? 2 : 0);
  const std::uint64_t header_length = header.fixed(offset_size);
  const auto opcodes = part_of(part_of(table, header.position()), header_length);
  header.skip(version >= 4 ? 5 : 4);
  const std::uint8_t first_special_opcode = header.byte();
  return {opcodes, part_of(table, header.position(), first_special_opcode - 1)};
}

}  // namespace

dwarf_file::dwarf_file(std::vector<named_section> sections) {
  std::erase_if(sections, [](const named_section& each) { return each.contents.empty(); });
  std::vector<std::string> names;
  names.reserve(sections.size());
  for (const named_section& section : sections) names.push_back(section.name);
  headers_ = image_with_sections(names);
  elf_ = elf_memory(reinterpret_cast<char*>(headers_.data()), headers_.size());
  // libelf lets its user point a section's data elsewhere. Which of the two descriptors libdw asks
  // for depends on its version.
  for (std::size_t index = 0; index < sections.size(); ++index) {
    Elf_Scn* section = elf_getscn(elf_, index + 2);
    for (Elf_Data* data : {elf_getdata(section, nullptr), elf_rawdata(section, nullptr)}) {
      if (!data) return;
      data->d_buf = sections[index].contents.data();
      data->d_size = sections[index].contents.size();
    }
  }
  dwarf_ = dwarf_begin_elf(elf_, DWARF_C_READ, nullptr);
}

dwarf_file::~dwarf_file() {
  dwarf_end(dwarf_);
  elf_end(elf_);
}

std::unique_ptr<dwarf_file> dwarf_file::open(const elf_image& image) {
  std::vector<named_section> sections;
  for (const char* name :
       {".debug_line", ".debug_info", ".debug_abbrev", ".debug_str", ".debug_line_str",
        ".debug_str_offsets", ".debug_addr", ".debug_ranges", ".debug_rnglists"})
    sections.push_back({name, image.debug_section(name)});
  // dwz may leave nothing but strings in a file, and libdw refuses that without a line table.
  static std::uint8_t no_lines[1];
  if (sections[0].contents.empty()) sections[0].contents = no_lines;
  return std::unique_ptr<dwarf_file>(new dwarf_file(std::move(sections)));
}

std::unique_ptr<dwarf_file> dwarf_file::open_split(const elf_image& split, std::uint64_t id,
                                                   const elf_image& program, Dwarf_Die& skeleton) {
  const std::span<const std::uint8_t> index_section = split.debug_section(".debug_cu_index");
  const package_index index(index_section);
  const std::uint64_t row = index.row_of(id);
  const auto own_part = [&](const char* name, unsigned kind) {
    const auto whole = split.debug_section(name);
    return named_section{name, index_section.empty() ? whole : index.part(whole, kind, row)};
  };
  // Without a skeleton to ask, libdw counts from the start of these sections.
  const auto shared_part = [&](const std::string& name, std::uint64_t base) {
    return named_section{name + ".dwo", part_of(program.debug_section(name), base)};
  };
  if (!index_section.empty() && row == 0) return nullptr;
  std::unique_ptr<dwarf_file> file(new dwarf_file(
      {own_part(".debug_info.dwo", DW_SECT_INFO),
       own_part(".debug_abbrev.dwo", DW_SECT_ABBREV),
       own_part(".debug_str_offsets.dwo", DW_SECT_STR_OFFSETS),
       own_part(".debug_rnglists.dwo", DW_SECT_RNGLISTS),
       {".debug_str.dwo", split.debug_section(".debug_str.dwo")},
       shared_part(".debug_addr", number_attribute(skeleton, DW_AT_addr_base) |
                                      number_attribute(skeleton, DW_AT_GNU_addr_base)),
       shared_part(".debug_ranges", number_attribute(skeleton, DW_AT_GNU_ranges_base))}));
  for (Dwarf_Die& unit : file->units())
    if (split_unit_id(unit) == id) return file;
  return nullptr;
}

// Unlike dwarf_get_units(), this never opens the split units that a file names.
std::vector<Dwarf_Die> dwarf_file::units() const {
  std::vector<Dwarf_Die> found;
  std::size_t header_size = 0;
  for (Dwarf_Off at = 0, next = 0;
       dwarf_nextcu(dwarf_, at, &next, &header_size, nullptr, nullptr, nullptr) == 0; at = next) {
    Dwarf_Die unit;
    if (dwarf_offdie(dwarf_, at + header_size, &unit)) found.push_back(unit);
  }
  return found;
}

std::uint64_t split_unit_id(Dwarf_Die& unit) {
  std::uint8_t type = 0;
  std::uint64_t id = 0;
  dwarf_cu_info(unit.cu, nullptr, &type, nullptr, nullptr, &id, nullptr, nullptr);
  return type == DW_UT_skeleton || type == DW_UT_split_compile ? id : 0;
}

std::string string_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  const char* text = dwarf_formstring(dwarf_attr_integrate(&entry, name, &attribute));
  return text ? text : "";
}

Dwarf_Word number_attribute(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  return dwarf_formudata(dwarf_attr(&entry, name, &attribute), &value) == 0 ? value : 0;
}

void hide_discarded_lines(const elf_image& image, Dwarf_Die& unit) {
  if (!dwarf_hasattr(&unit, DW_AT_stmt_list)) return;
  const auto [opcodes, operand_counts] = find_line_program(
      part_of(image.debug_section(".debug_line"), number_attribute(unit, DW_AT_stmt_list)));
  // Of the current sequence of rows, whose first address decides.
  bool has_address = false, is_discarded = false;
  for (byte_reader reader(opcodes); !reader.at_end();) {
    const std::uint8_t opcode = reader.byte();
    if (opcode == DW_LNS_fixed_advance_pc) {
      reader.skip(2);
    } else if (opcode != 0 && opcode <= operand_counts.size()) {
      for (int count = operand_counts[opcode - 1]; count > 0; --count) reader.leb128();
    } else if (opcode == 0) {
      const std::uint64_t length = reader.leb128();
      const auto extended = part_of(opcodes, reader.position(), length);
      reader.skip(length);
      if (extended.size() == 1 && extended[0] == DW_LNE_end_sequence) has_address = false;
      if (extended.size() < 2 || extended[0] != DW_LNE_set_address) continue;
      if (!std::exchange(has_address, true))
        is_discarded = !image.holds_code(byte_reader(extended, 1).fixed(8));
      if (is_discarded) extended.back() = 0xf0;  // The address's highest byte.
    }
  }
}

}  // namespace bts
