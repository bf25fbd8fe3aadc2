// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include <bts/event.hpp>

#include "support/address_range.hpp"

namespace bts {

// A part of an image that the loader maps.
struct load_segment {
  std::uint64_t address = 0;  // As the linker assigned it.
  std::uint64_t offset = 0;   // From the start of the image.
  std::uint64_t size = 0;     // In the file.
  bool executable = false;
};

struct elf_identity {
  std::uint64_t image_offset = 0;   // Where in the file the image begins.
  bytes build_id;                   // Empty if it has none.
  std::uint32_t code_checksum = 0;  // Only if it has no build id.
  std::vector<load_segment> segments;
};

// Returns whether it could fill all of `out`.
using file_reader = std::function<bool(std::uint64_t offset, std::span<std::uint8_t> out)>;

// Finds the ELF image that `code` lies in, which need not begin the regular file `fd`.
// Runs for every library that a traced program maps, so it reads little. The file is not trusted.
std::optional<elf_identity> identify_elf(int fd, file_position code);

// The same for an image that begins its file.
std::optional<elf_identity> identify_whole_elf(const file_reader& read, file_position code);

}  // namespace bts
