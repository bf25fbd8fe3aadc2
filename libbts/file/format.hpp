// SPDX-License-Identifier: MIT
// The frame of a trace file: its header, and the header of each chunk. See docs/file-format.md.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include <bts/trace.hpp>

#include "file/wire.hpp"

namespace bts::file {

static_assert(std::endian::native == std::endian::little, "headers are stored as they are");

inline constexpr std::uint32_t format_version = 1;
inline constexpr std::array<std::uint8_t, 8> file_magic{0x89, 'B',  'T',  'S',
                                                        '\r', '\n', 0x1a, '\n'};
inline constexpr std::array<std::uint8_t, 4> chunk_magic{0xb7, 'c', 'h', 'k'};

inline constexpr std::uint32_t max_chunk_records = 1 << 21;
inline constexpr std::uint32_t max_index_entries = 4096;
// Far beyond any run, and low enough that sums and differences of positions can't overflow.
inline constexpr sequence_number max_sequence = sequence_number{1} << 62;

struct file_header {
  std::array<std::uint8_t, 8> magic = file_magic;
  std::uint32_t version = format_version;
  std::uint32_t checksum = 0;
};

enum class chunk_type : std::uint32_t {
  records = 1,      // `count` records of `thread`, from sequence number `first` on.
  entries = 2,      // All that is not a record; see entries.hpp.
  index = 3,        // The `count` chunks since the index at offset `first` (0: since the start).
  end = 4,          // The file is whole up to here. Its last index is at offset `first`.
  packed_file = 5,  // Piece `count` of the file whose key has the checksum `first`.
  // Marks of `thread`, of which the first has sequence number `first`, and its system calls. If
  // `count` is 1, the thread's earlier chunks of this type no longer count.
  times = 6,
};

struct chunk_header {
  std::array<std::uint8_t, 4> magic = chunk_magic;
  std::uint32_t file_id = 0;  // Random: tells the file's own chunks from any embedded in its data.
  std::uint32_t serial = 0;   // Counts chunks, so that a missing one shows.
  chunk_type type{};
  std::uint64_t first = 0;
  std::uint32_t count = 0;
  thread_id thread{};
  pid_t pid = 0;  // With `tid`, names the thread even if its description is lost.
  pid_t tid = 0;
  std::uint32_t stored_size = 0;
  std::uint32_t plain_size = 0;
  std::uint32_t payload_checksum = 0;  // Of the stored bytes.
  std::uint32_t checksum = 0;
  friend bool operator==(const chunk_header&, const chunk_header&) = default;
};

// An entry of an index.
struct chunk_location {
  std::uint64_t offset = 0;
  chunk_header header;
  [[nodiscard]] std::uint64_t end() const { return offset + sizeof header + header.stored_size; }
};

static_assert(sizeof(file_header) == 16 && sizeof(chunk_header) == 56);
static_assert(std::has_unique_object_representations_v<chunk_location>);

template <typename T>
byte_view bytes_of(const T& object) {
  return {reinterpret_cast<const std::uint8_t*>(&object), sizeof object};
}

std::uint32_t checksum_of(byte_view data);

// What the last field of either header must hold.
template <typename Header>
std::uint32_t header_checksum(const Header& header) {
  return checksum_of(bytes_of(header).first(sizeof header - sizeof header.checksum));
}

// The most that a chunk's payload may hold once it is decompressed.
std::uint64_t max_plain_size(const chunk_header& header);

// Whether the magic and the checksum are right, and every size is within its limit.
bool is_valid(const chunk_header& header);

}  // namespace bts::file
