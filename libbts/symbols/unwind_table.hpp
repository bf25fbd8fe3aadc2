// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "symbols/elf_image.hpp"

namespace bts {

// What .eh_frame says of functions. Stripping leaves it in place. All addresses are ELF addresses.
class unwind_table {
 public:
  struct entry {
    std::uint64_t start = 0;
    std::uint64_t size = 0;
    std::uint64_t exception_table = 0;
  };

  explicit unwind_table(const elf_image& image);

  [[nodiscard]] const entry* find(std::uint64_t address) const;
  // Where an exception lands that passes through the call at `call_site`.
  [[nodiscard]] std::optional<std::uint64_t> landing_pad(std::uint64_t call_site) const;

 private:
  const elf_image& image_;
  std::vector<entry> entries_;  // By address.
};

}  // namespace bts
