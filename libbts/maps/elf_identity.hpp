// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>

#include <bts/event.hpp>

namespace bts {

struct elf_identity {
  std::uint64_t image_offset = 0;  // Where in the file the image begins.
  bytes build_id;                  // Empty if it has none.
};

// Finds the ELF image that `file_offset` lies in, which need not begin the regular file `fd`.
// Runs for every library that a traced program maps, so it reads little. The file is not trusted.
std::optional<elf_identity> identify_elf(int fd, std::uint64_t file_offset);

}  // namespace bts
