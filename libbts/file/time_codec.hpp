// SPDX-License-Identifier: MIT
// The payload of a chunk of times.
#pragma once

#include <array>
#include <optional>

#include "file/wire.hpp"
#include "records/time_blocks.hpp"

namespace bts::file {

// In parts that are best compressed apart.
std::array<bytes, 3> encode_times(const time_block& block);

// Nothing unless the payload holds a block whose sequence numbers are from `first`, which its first
// mark has, up to `last`.
std::optional<time_block> decode_times(byte_view payload, sequence_number first,
                                       sequence_number last);

}  // namespace bts::file
