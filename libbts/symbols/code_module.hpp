// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "symbols/file_finder.hpp"
#include "symbols/function_table.hpp"
#include "symbols/source_lines.hpp"

namespace bts {

// A module with its files. Symbols and debug information are read when first asked for.
class code_module : public module_info {
 public:
  // `saved` is what the trace holds from the start of the mapping on: for the vDSO, an ELF image.
  code_module(const code_mapping& mapping, std::span<const std::uint8_t> saved,
              file_finder& finder);
  code_module(const code_module&) = delete;
  code_module& operator=(const code_module&) = delete;

  // The file's bytes from `address` of the mapping on. Empty without the file.
  [[nodiscard]] std::span<const std::uint8_t> code(const code_mapping& mapping,
                                                   std::uint64_t address) const;
  std::optional<std::uint64_t> elf_address(const code_mapping& mapping, std::uint64_t address);
  function_table& functions();
  std::vector<source_frame> source_frames(std::uint64_t elf_address);

 private:
  const elf_image* debug_file();

  file_finder& finder_;
  std::unique_ptr<elf_image> binary_;
  std::optional<std::unique_ptr<elf_image>> debug_file_;
  std::optional<function_table> functions_;
  std::optional<source_lines> lines_;
};

}  // namespace bts
