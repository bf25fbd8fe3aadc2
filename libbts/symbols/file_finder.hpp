// SPDX-License-Identifier: MIT
#pragma once

#include <memory>
#include <string>
#include <vector>

#include <bts/symbols.hpp>

#include "symbols/elf_image.hpp"

namespace bts {

// Finds the files that a trace names, and their debug files. Whatever it returns has the build id
// that was asked for; null means that there is no such file.
class file_finder {
 public:
  explicit file_finder(symbol_options options) : options_(std::move(options)) {}

  std::unique_ptr<elf_image> find_binary(const code_mapping& mapping);
  // `binary` is null if that was not found.
  std::unique_ptr<elf_image> find_debug_file(const module_info& module, const elf_image* binary);
  // The file that dwz moved shared debug information to.
  std::unique_ptr<elf_image> find_supplement(const elf_image& debug_file, const std::string& name,
                                             const bytes& build_id);

  void warn(std::string text);
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] const symbol_options& options() const { return options_; }

 private:
  [[nodiscard]] std::vector<std::string> debug_roots() const;
  std::unique_ptr<elf_image> find_by_build_id(const bytes& build_id, bool wants_debug_file);
  std::unique_ptr<elf_image> find_by_debug_link(const module_info& module, const elf_image& binary);
  std::unique_ptr<elf_image> download(const bytes& build_id, bool wants_debug_file);

  symbol_options options_;
  std::vector<std::string> warnings_;
};

}  // namespace bts
