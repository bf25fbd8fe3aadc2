// SPDX-License-Identifier: MIT
// The records of a file's threads, decoded a chunk at a time.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <vector>

#include <bts/history.hpp>

#include "file/block_codec.hpp"
#include "file/chunk_reader.hpp"

namespace bts::file {

// The open file, and the chunks that were decoded last.
class block_cache {
 public:
  explicit block_cache(chunk_reader chunks) : chunks_(std::move(chunks)) {}

  // Null if the chunk is damaged. Valid until the next call.
  const record_block* get(const chunk_location& chunk);
  chunk_reader& chunks() { return chunks_; }

 private:
  struct cached_block {
    std::uint64_t offset = 0;
    bool is_whole = false;
    record_block block;
  };

  chunk_reader chunks_;
  block_codec codec_;
  std::list<cached_block> blocks_;  // The most recently used comes first.
};

class file_records final : public record_store {
 public:
  // `chunks` are in order, within `range`, and do not overlap. The rest of `range` is missing.
  file_records(std::shared_ptr<block_cache> cache, std::vector<chunk_location> chunks,
               sequence_range range)
      : cache_(std::move(cache)), chunks_(std::move(chunks)), range_(range) {}

  sequence_range held() override { return range_; }
  void read(sequence_number first, std::span<record> out) override;

 private:
  std::size_t read_some(sequence_number first, std::span<record> out);

  std::shared_ptr<block_cache> cache_;
  std::vector<chunk_location> chunks_;
  sequence_range range_;
};

inline sequence_range records_of(const chunk_location& chunk) {
  return {chunk.header.first, chunk.header.first + chunk.header.count};
}

// "records 5 to 9 of thread 812".
std::string describe_records(sequence_range records, pid_t tid);

}  // namespace bts::file
