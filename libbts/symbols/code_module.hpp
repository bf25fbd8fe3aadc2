// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "symbols/file_finder.hpp"
#include "symbols/function_table.hpp"
#include "symbols/go_table.hpp"
#include "symbols/source_lines.hpp"

namespace bts {

// A module with its files. Symbols and debug information are read when first asked for, and once,
// however many processes mapped it.
class code_module : public module_info {
 public:
  // `saved` is what the trace holds from the start of the mapping on: for the vDSO, an ELF image.
  code_module(const code_mapping& mapping, std::span<const std::uint8_t> saved,
              file_finder& finder);
  code_module(const code_module&) = delete;
  code_module& operator=(const code_module&) = delete;

  // Null if it was not found.
  [[nodiscard]] const elf_image* binary() const { return binary_; }
  // Null if it was not found, or if the binary has debug information of its own.
  const elf_image* debug_file();
  // Has the finder look now for every file that a question about this module could need.
  void find_all_files();

  // The file's bytes from `address` of the mapping on. Empty without the file.
  [[nodiscard]] std::span<const std::uint8_t> code(const code_mapping& mapping,
                                                   std::uint64_t address) const;
  std::optional<std::uint64_t> elf_address(const code_mapping& mapping, std::uint64_t address);
  function_table& functions();
  // As resolver::source_frames(). They last as long as the module.
  const std::vector<source_frame>& source_frames(std::uint64_t elf_address);
  // The same, for a caller that asks about each address once: nothing is kept.
  std::vector<source_frame> read_source_frames(std::uint64_t elf_address);
  // Whether the code there is compiled from Go for 64 bits, as opposed to C or assembly.
  [[nodiscard]] bool keeps_goroutine_in_register(std::uint64_t elf_address) const;
  // Null without debug information.
  source_lines* lines();
  // Where `mapping`, which is one of this module's, has the code of an ELF address.
  [[nodiscard]] std::optional<std::uint64_t> address_in(const code_mapping& mapping,
                                                        std::uint64_t elf_address) const;

 private:
  file_finder& finder_;
  code_mapping first_mapping_;
  std::unique_ptr<elf_image> saved_image_;
  const elf_image* binary_;
  std::optional<const elf_image*> debug_file_;
  std::optional<go_table> go_table_;
  std::optional<function_table> functions_;
  std::optional<source_lines> lines_;
  std::unordered_map<std::uint64_t, std::vector<source_frame>> frames_by_address_;
};

}  // namespace bts
