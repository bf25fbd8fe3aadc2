// SPDX-License-Identifier: MIT
#include "file/file_times.hpp"

#include <array>
#include <string>
#include <utility>

#include "file/time_codec.hpp"

namespace bts::file {
namespace {

std::string describe_times(const chunk_header& header) {
  return "the times of thread " + std::to_string(header.tid) + " from record " +
         std::to_string(header.first) + " on";
}

class stored_times final : public time_blocks {
 public:
  stored_times(std::shared_ptr<block_cache> file,
               std::shared_ptr<const std::vector<chunk_location>> chunks)
      : file_(std::move(file)), chunks_(std::move(chunks)), is_damaged_(chunks_->size()) {}

  [[nodiscard]] std::size_t size() const override { return chunks_->size(); }
  [[nodiscard]] sequence_number first_sequence(std::size_t index) const override {
    return (*chunks_)[index].header.first;
  }

  [[nodiscard]] std::shared_ptr<const time_block> load(std::size_t index) const override {
    if (is_damaged_[index]) return nullptr;
    auto& [cached_index, cached] = recent_[index % recent_.size()];
    if (cached && cached_index == index) return cached;
    const chunk_location& chunk = (*chunks_)[index];
    auto block = decode_times(file_->chunks().load(chunk).value_or(byte_view()), chunk.header.first,
                              index + 1 < size() ? first_sequence(index + 1) : max_sequence);
    if (!block) {
      is_damaged_[index] = true;
      file_->chunks().damage().add("some of " + describe_times(chunk.header) + " are damaged");
      return nullptr;
    }
    cached = std::make_shared<const time_block>(*std::move(block));
    cached_index = index;
    return cached;
  }

 private:
  std::shared_ptr<block_cache> file_;
  std::shared_ptr<const std::vector<chunk_location>> chunks_;
  mutable std::vector<bool> is_damaged_;
  // A reader needs a block and its neighbours.
  mutable std::array<std::pair<std::size_t, std::shared_ptr<const time_block>>, 4> recent_;
};

}  // namespace

result<void> write_times(chunk_writer& out, const thread_info& thread, const time_block& block,
                         bool replaces) {
  const auto [places, times, calls] = encode_times(block);
  const byte_view parts[] = {places, times, calls};
  return out.write({.type = chunk_type::times,
                    .first = block.marks.front().sequence,
                    .count = replaces ? 1U : 0U,
                    .thread = thread.id,
                    .pid = thread.pid,
                    .tid = thread.tid},
                   parts);
}

std::map<thread_id, std::vector<chunk_location>> group_times(std::span<const chunk_location> chunks,
                                                             std::uint64_t max_bytes,
                                                             damage_log& damage) {
  std::map<thread_id, std::vector<chunk_location>> grouped;
  for (const chunk_location& chunk : chunks) {
    const chunk_header& header = chunk.header;
    if (header.type != chunk_type::times) continue;
    if (header.plain_size > max_bytes) {
      damage.add(describe_times(header) + " are too large for a file of this size");
      break;
    }
    max_bytes -= header.plain_size;
    std::vector<chunk_location>& own = grouped[header.thread];
    if (header.count == 1) own.clear();
    if (header.first > max_sequence || (!own.empty() && header.first < own.back().header.first))
      damage.add("some of " + describe_times(header) + " are out of order and were left out");
    else
      own.push_back(chunk);
  }
  return grouped;
}

thread_times read_times(std::shared_ptr<block_cache> file,
                        std::shared_ptr<const std::vector<chunk_location>> chunks) {
  return thread_times(std::make_shared<stored_times>(std::move(file), std::move(chunks)));
}

}  // namespace bts::file
