// SPDX-License-Identifier: MIT
// The payload of a chunk of records.
#pragma once

#include <array>

#include "file/id_codec.hpp"
#include "file/record_block.hpp"
#include "file/wire.hpp"

namespace bts::file {

// Holds only scratch memory.
class block_codec {
 public:
  // The payload, in parts that are best compressed apart. They are valid until the next call.
  std::array<byte_view, 4> encode(const record_block& block);
  // False unless `payload` holds exactly `count` valid records.
  bool decode(byte_view payload, std::size_t count, record_block& block);

 private:
  id_codec ids_;
  bytes head_;
};

}  // namespace bts::file
