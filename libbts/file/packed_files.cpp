// SPDX-License-Identifier: MIT
#include "file/packed_files.hpp"

#include <functional>
#include <numeric>
#include <string>

namespace bts::file {
namespace {

// A piece that is shorter is the last of its file.
constexpr std::size_t piece_size = 16 << 20;

std::uint32_t checksum_of_key(std::string_view key) {
  return checksum_of({reinterpret_cast<const std::uint8_t*>(key.data()), key.size()});
}

}  // namespace

result<void> write_packed_file(chunk_writer& out, std::string_view key, byte_view contents) {
  bytes heading;
  wire_writer{heading}(std::string(key));
  for (std::uint32_t number = 0;; ++number) {
    const byte_view piece = contents.first(std::min(contents.size(), piece_size));
    const byte_view parts[] = {heading, piece};
    BTS_TRY(out.write(
        {.type = chunk_type::packed_file, .first = checksum_of_key(key), .count = number}, parts));
    if (piece.size() < piece_size) return {};
    contents = contents.subspan(piece_size);
  }
}

packed_files::packed_files(std::span<const chunk_location> chunks, std::uint64_t max_bytes,
                           damage_log& damage) {
  for (const chunk_location& chunk : chunks) {
    if (chunk.header.type != chunk_type::packed_file) continue;
    if (chunk.header.plain_size > max_bytes) {
      damage.add("the packed files are too large for a trace of this size");
      return;
    }
    max_bytes -= chunk.header.plain_size;
    pieces_[chunk.header.first].push_back(chunk);
  }
}

// The first whole copy counts. A second one is there if the trace was damaged and packed again.
std::optional<bytes> packed_files::read(chunk_reader& reader, std::string_view key) const {
  const auto found = pieces_.find(checksum_of_key(key));
  if (found == pieces_.end()) return std::nullopt;
  bytes contents;
  contents.reserve(
      std::transform_reduce(found->second.begin(), found->second.end(), std::size_t{0}, std::plus(),
                            [](const chunk_location& chunk) { return chunk.header.plain_size; }));
  bool is_damaged = false;
  for (const chunk_location& chunk : found->second) {
    wire_reader payload(reader.load(chunk).value_or(byte_view()));
    std::string stored_key;
    payload(stored_key);
    if (payload.ok() && stored_key != key) continue;
    is_damaged = true;  // Unless a last piece follows.
    if (chunk.header.count == 0) contents.clear();
    if (!payload.ok() || contents.size() != chunk.header.count * piece_size) continue;
    contents.insert(contents.end(), payload.rest().begin(), payload.rest().end());
    if (payload.rest().size() < piece_size) return contents;
  }
  if (is_damaged) reader.damage().add("the packed file '" + std::string(key) + "' is damaged");
  return std::nullopt;
}

}  // namespace bts::file
