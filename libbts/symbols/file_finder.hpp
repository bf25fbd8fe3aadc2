// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <bts/symbols.hpp>

#include "symbols/elf_image.hpp"

namespace bts {

// Whether a file can be checked to be the build that was mapped.
inline bool has_identity(const code_mapping& mapping) {
  return !mapping.build_id.empty() || mapping.code_checksum != 0;
}

// The key under which a trace holds the binary of a mapping. docs/symbols.md lists the keys.
std::string binary_key(const code_mapping& mapping);

// Finds the files that a trace names, and their debug files: in the trace itself if it holds them,
// and otherwise where docs/symbols.md says. Whatever it returns is of the build that was asked for,
// and lasts as long as the finder. Null means that there is no such file.
class file_finder {
 public:
  // Gives the contents of the file that the trace holds under a key, if there is one.
  using packed_files = std::function<std::optional<bytes>(const std::string& key)>;
  struct found_file {
    std::unique_ptr<elf_image> image;
    bool is_packed = false;  // It came from the trace.
  };
  using file_map = std::map<std::string, found_file>;
  using file_test = std::function<bool(const elf_image&)>;

  explicit file_finder(symbol_options options, packed_files packed = {})
      : options_(std::move(options)), packed_(std::move(packed)) {}

  const elf_image* find_binary(const code_mapping& mapping);
  // `binary` is null if that was not found.
  const elf_image* find_debug_file(const code_mapping& mapping, const module_info& module,
                                   const elf_image* binary);
  // The file that dwz moved shared debug information to.
  const elf_image* find_supplement(const elf_image& debug_file, const std::string& name,
                                   const bytes& build_id);
  // The .dwp package or the .dwo file with split unit `id`, which the compiler wrote to `path`.
  const elf_image* find_split_unit(const module_info& module, const std::string& path,
                                   std::uint64_t id, const file_test& has_unit);

  // By key, all that it has found so far.
  [[nodiscard]] const file_map& found() const { return found_; }

  void warn(std::string text);
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
  [[nodiscard]] const symbol_options& options() const { return options_; }

 private:
  using file_search = std::function<std::unique_ptr<elf_image>()>;

  // `path` is what messages call the file if it comes from the trace.
  const elf_image* find(const std::string& key, const std::string& path, const file_search& search);
  [[nodiscard]] std::vector<std::string> debug_roots() const;
  std::unique_ptr<elf_image> search_binary(const code_mapping& mapping);
  std::unique_ptr<elf_image> search_by_build_id(const bytes& build_id, bool wants_debug_file);
  std::unique_ptr<elf_image> search_by_debug_link(const module_info& module,
                                                  const elf_image& binary);
  [[nodiscard]] std::unique_ptr<elf_image> search_near(const module_info& module,
                                                       const std::string& path,
                                                       const file_test& fits) const;
  std::unique_ptr<elf_image> download(const bytes& build_id, bool wants_debug_file);

  symbol_options options_;
  packed_files packed_;
  file_map found_;
  std::vector<std::string> warnings_;
};

}  // namespace bts
