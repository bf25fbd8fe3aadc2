// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "symbols/elf_image.hpp"

namespace bts {

// The table from which Go's runtime prints tracebacks, its "pclntab". It names every function and
// line, and stripping leaves it in place. The layout is that of Go 1.18 and later, as symtab.go and
// runtime2.go in the runtime declare it. All addresses are ELF addresses.
class go_table {
 public:
  struct function {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    std::string_view name;
  };

  // Nothing unless `image`, which must outlive the result, has such a table.
  static std::optional<go_table> find(const elf_image& image);

  [[nodiscard]] std::vector<function> functions() const;
  // As resolver::source_frames(), but the last frame's function is left empty.
  [[nodiscard]] std::vector<source_frame> source_frames(std::uint64_t address) const;

 private:
  using byte_span = std::span<const std::uint8_t>;

  go_table(const elf_image& image, std::uint64_t address);
  [[nodiscard]] byte_span find_module_data(std::uint64_t table_address) const;
  [[nodiscard]] std::uint64_t start_of(std::uint64_t index) const;
  [[nodiscard]] byte_span description_of(std::uint64_t index) const;
  [[nodiscard]] std::int64_t value_at(std::uint64_t series, std::uint64_t offset) const;
  [[nodiscard]] source_frame line_at(byte_span description, std::uint64_t offset) const;

  const elf_image* image_;
  bool is_since_1_20_ = false;
  unsigned word_size_ = 0;
  std::uint64_t count_ = 0;
  std::uint64_t text_start_ = 0;
  std::uint64_t function_data_start_ = 0;  // Where the trees of inlined calls lie; 0 if not known.
  byte_span names_, unit_files_, file_names_, series_, functions_;
};

}  // namespace bts
