// SPDX-License-Identifier: MIT
#include "symbols/variable_names.hpp"

#include <algorithm>

#include "support/errors.hpp"
#include "symbols/function_names.hpp"

namespace bts {
namespace {

std::string variable_in(const elf_image& image, std::uint64_t address) {
  for (const elf_section& table : image.sections()) {
    if (table.header.sh_type != SHT_SYMTAB && table.header.sh_type != SHT_DYNSYM) continue;
    Elf_Data* data = table.data();
    GElf_Sym symbol;
    for (int index = 1; gelf_getsym(data, index, &symbol); ++index) {
      const std::uint64_t offset = address - symbol.st_value;
      if (GELF_ST_TYPE(symbol.st_info) != STT_OBJECT || offset >= symbol.st_size) continue;
      if (const char* name = elf_strptr(image.handle(), table.header.sh_link, symbol.st_name))
        return demangle(name).name + (offset != 0 ? "+" + hex(offset) : "");
    }
  }
  return {};
}

}  // namespace

std::string variable_name(code_module& module, std::uint64_t elf_address) {
  const auto holds_it = [elf_address](const elf_segment& segment) {
    return elf_address - segment.address < segment.memory_size;
  };
  if (std::ranges::none_of(module.segments, holds_it)) return {};
  std::string name = variable_in(*module.binary(), elf_address);
  return name.empty() && module.debug_file() ? variable_in(*module.debug_file(), elf_address)
                                             : name;
}

}  // namespace bts
