// SPDX-License-Identifier: MIT
// The binaries and debug files that a trace holds. Each has a key, and is stored in pieces, a chunk
// for each, that are read only when the file is asked for.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "file/chunk_reader.hpp"
#include "file/chunk_writer.hpp"

namespace bts::file {

result<void> write_packed_file(chunk_writer& out, std::string_view key, byte_view contents);

class packed_files {
 public:
  packed_files() = default;
  // Leaves out what would expand beyond `max_bytes` in all, and tells `damage`.
  packed_files(std::span<const chunk_location> chunks, std::uint64_t max_bytes, damage_log& damage);

  // Nothing if there is no such file, or if it is damaged, which the reader's log then tells.
  [[nodiscard]] std::optional<bytes> read(chunk_reader& reader, std::string_view key) const;

 private:
  std::map<std::uint64_t, std::vector<chunk_location>> pieces_;  // By the checksum of the key.
};

}  // namespace bts::file
