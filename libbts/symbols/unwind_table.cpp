// SPDX-License-Identifier: MIT
// libdw splits .eh_frame into entries, and unwinds by them. It does not tell what is needed here:
// an entry's bounds and its exception table, which are encoded pointers that it leaves to its
// caller.
#include "symbols/unwind_table.hpp"

#include <dwarf.h>

#include <algorithm>
#include <unordered_map>

#include <elfutils/libdw.h>

#include "symbols/byte_reader.hpp"

namespace bts {
namespace {

// Reads values in the DW_EH_PE encodings, from bytes that lie at ELF address `address`.
class pointer_reader : public byte_reader {
 public:
  pointer_reader(std::span<const std::uint8_t> data, std::uint64_t address, bool is_32_bit)
      : byte_reader(data), address_(address), is_32_bit_(is_32_bit) {}

  std::uint64_t number(std::uint8_t encoding) {
    const bool is_signed = (encoding & DW_EH_PE_signed) != 0;
    switch (encoding & 0x07) {
      case DW_EH_PE_uleb128:
        return leb128(is_signed);
      case DW_EH_PE_udata2:
        return fixed(2, is_signed);
      case DW_EH_PE_udata4:
        return fixed(4, is_signed);
      case DW_EH_PE_udata8:
        return fixed(8, is_signed);
      default:
        return fixed(is_32_bit_ ? 4 : 8, is_signed);
    }
  }

  std::uint64_t pointer(std::uint8_t encoding) {
    if (encoding == DW_EH_PE_omit) return 0;
    const std::uint64_t here = address_ + position();
    const std::uint64_t value = number(encoding);
    return value != 0 && (encoding & 0x70) == DW_EH_PE_pcrel ? here + value : value;
  }

 private:
  std::uint64_t address_;
  bool is_32_bit_;
};

struct pointer_encodings {
  std::uint8_t code = DW_EH_PE_absptr;
  std::uint8_t exception_table = DW_EH_PE_omit;
};

pointer_encodings read_augmentation(const Dwarf_CIE& common, bool is_32_bit) {
  pointer_encodings encodings;
  if (!common.augmentation_data) return encodings;
  pointer_reader reader({common.augmentation_data, common.augmentation_data_size}, 0, is_32_bit);
  for (const char letter : std::string_view(common.augmentation)) {
    if (letter == 'R') encodings.code = reader.byte();
    if (letter == 'L') encodings.exception_table = reader.byte();
    if (letter == 'P') reader.pointer(reader.byte());
  }
  return encodings;
}

}  // namespace

unwind_table::unwind_table(const elf_image& image) : image_(image) {
  const elf_section* section = image.section(".eh_frame");
  Elf_Data* data = section ? section->data() : nullptr;
  if (!data) return;

  const auto* ident = reinterpret_cast<const unsigned char*>(elf_getident(image.handle(), nullptr));
  const std::uint8_t* base = section->contents().data();
  std::unordered_map<Dwarf_Off, pointer_encodings> encodings_at;
  Dwarf_CFI_Entry parsed;
  for (Dwarf_Off at = 0, next = 0; dwarf_next_cfi(ident, data, true, at, &next, &parsed) == 0;
       at = next) {
    if (dwarf_cfi_cie_p(&parsed)) {
      encodings_at[at] = read_augmentation(parsed.cie, image.is_32_bit());
      continue;
    }
    const pointer_encodings encodings = encodings_at[parsed.fde.CIE_pointer];
    pointer_reader reader({parsed.fde.start, parsed.fde.end},
                          section->header.sh_addr + (parsed.fde.start - base), image.is_32_bit());
    entry& added = entries_.emplace_back();
    added.start = reader.pointer(encodings.code);
    added.size = reader.number(encodings.code);
    reader.leb128();  // The length of what follows.
    added.exception_table = reader.pointer(encodings.exception_table);
  }
  std::ranges::sort(entries_, {}, &entry::start);
}

const unwind_table::entry* unwind_table::find(std::uint64_t address) const {
  const auto after = std::ranges::upper_bound(entries_, address, {}, &entry::start);
  if (after == entries_.begin() || address - after[-1].start >= after[-1].size) return nullptr;
  return &after[-1];
}

std::optional<std::uint64_t> unwind_table::landing_pad(std::uint64_t call_site) const {
  const entry* function = find(call_site);
  if (!function || function->exception_table == 0) return std::nullopt;
  pointer_reader reader(image_.at_address(function->exception_table), function->exception_table,
                        image_.is_32_bit());
  const std::uint8_t base_encoding = reader.byte();
  const std::uint64_t base =
      base_encoding == DW_EH_PE_omit ? function->start : reader.pointer(base_encoding);
  if (reader.byte() != DW_EH_PE_omit) reader.leb128();  // The type table.
  const std::uint8_t encoding = reader.byte();
  const std::uint64_t table_size = reader.leb128();
  for (const std::size_t table = reader.position();
       !reader.at_end() && reader.position() - table < table_size;) {
    const std::uint64_t start = function->start + reader.number(encoding);
    const std::uint64_t size = reader.number(encoding);
    const std::uint64_t pad = reader.number(encoding);
    reader.leb128();  // The action.
    if (call_site - start < size && pad != 0) return base + pad;
  }
  return std::nullopt;
}

}  // namespace bts
