// SPDX-License-Identifier: MIT
// Compresses, checksums, numbers and indexes the chunks of a file.
#pragma once

#include <zstd.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "file/format.hpp"
#include "file/output_file.hpp"
#include "file/record_block.hpp"

namespace bts::file {

class chunk_writer {
 public:
  explicit chunk_writer(output_file file);

  // `header` gives the type and what goes with it; the rest is filled in here.
  result<void> write(const chunk_header& header, std::span<const byte_view> payload_parts);
  // The same for a chunk of another file, whose payload is compressed already.
  result<void> copy(const chunk_header& header, byte_view stored_payload);
  // For a writer that no program waits for.
  void compress_thoroughly();
  // Writes an index and an end chunk.
  result<void> seal();
  // See output_file::duplicate().
  [[nodiscard]] result<chunk_writer> duplicate(const std::optional<std::string>& path) const;

  output_file& file() { return file_; }

 private:
  result<chunk_location> append(chunk_header header, std::span<const byte_view> payload_parts);
  result<chunk_location> append_buffer(chunk_header header);
  result<void> add_to_index(const chunk_location& chunk);
  result<void> compress_onto_buffer(byte_view part);
  result<void> write_index();

  output_file file_;
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor_;
  scratch_vector<std::uint8_t> buffer_;
  int compression_level_;
  std::uint32_t file_id_ = 0;
  std::uint32_t next_serial_ = 0;
  std::uint64_t last_index_ = 0;
  std::vector<chunk_location> unindexed_;
};

}  // namespace bts::file
