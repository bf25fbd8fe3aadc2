// SPDX-License-Identifier: MIT
#pragma once

#include <vector>

#include "support/address_range.hpp"

namespace bts {

// Where an open ELF file calls bts_snapshot(), by its notes. This runs for each file that a traced
// program maps, so it reads little. The file is not trusted.
std::vector<file_position> find_snapshot_requests(int file);

}  // namespace bts
