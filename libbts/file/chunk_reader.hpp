// SPDX-License-Identifier: MIT
// Finds the chunks of a file, and checks and decompresses them.
#pragma once

#include <zstd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "file/damage_log.hpp"
#include "file/format.hpp"
#include "file/record_block.hpp"
#include "support/unique_fd.hpp"

namespace bts::file {

// The file is read, never mapped: it may shrink meanwhile.
class chunk_reader {
 public:
  static result<chunk_reader> open(const std::string& path);

  // The chunks with records or entries, in order: from the index, or else by a scan.
  std::vector<chunk_location> locate_chunks();
  // The payload, valid until the next call; nothing if it is damaged.
  std::optional<byte_view> load(const chunk_location& chunk);
  // The payload that load() has just given, as it is stored.
  [[nodiscard]] byte_view stored_payload() const {
    return byte_view(stored_).subspan(sizeof(chunk_header));
  }

  [[nodiscard]] std::uint64_t size() const { return size_; }
  damage_log& damage() { return damage_; }

 private:
  chunk_reader(unique_fd fd, std::uint64_t size);

  result<void> check_file_header(const std::string& path);
  bool read_at(std::uint64_t offset, void* out, std::size_t size) const;
  [[nodiscard]] std::optional<chunk_location> chunk_at(std::uint64_t offset) const;
  [[nodiscard]] std::optional<chunk_location> find_chunk(std::uint64_t from,
                                                         std::uint64_t limit) const;
  std::optional<std::vector<chunk_location>> read_indexes();
  std::vector<chunk_location> scan();
  void check_scan(std::span<const chunk_location> found);

  unique_fd fd_;
  std::uint64_t size_;
  std::optional<std::uint32_t> file_id_;
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decompressor_;
  scratch_vector<std::uint8_t> stored_;
  scratch_vector<std::uint8_t> plain_;
  damage_log damage_;
};

}  // namespace bts::file
