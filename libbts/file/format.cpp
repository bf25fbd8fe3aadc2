// SPDX-License-Identifier: MIT
#include "file/format.hpp"

#include <zlib.h>

namespace bts::file {

std::uint32_t checksum_of(byte_view data) {
  return static_cast<std::uint32_t>(crc32_z(0, data.data(), data.size()));
}

std::uint64_t max_plain_size(const chunk_header& header) {
  switch (header.type) {
    case chunk_type::records:
      return 16 << 20;
    case chunk_type::times:
      return 1 << 20;
    case chunk_type::index:
      return max_index_entries * sizeof(chunk_location);
    case chunk_type::end:
      return 0;
    default:
      return 1 << 30;
  }
}

bool is_valid(const chunk_header& header) {
  if (header.magic != chunk_magic || header.checksum != header_checksum(header)) return false;
  // Compression adds less than this to data that it can't shrink.
  const std::uint64_t max_stored_size = header.plain_size + header.plain_size / 64 + 1024ULL;
  if (header.plain_size > max_plain_size(header) || header.stored_size > max_stored_size)
    return false;
  return header.type != chunk_type::records ||
         (header.count > 0 && header.count <= max_chunk_records &&
          header.first <= max_sequence - header.count);
}

}  // namespace bts::file
