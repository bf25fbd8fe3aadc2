// SPDX-License-Identifier: MIT
#include "file/file_records.hpp"

#include <algorithm>

namespace bts::file {
namespace {

// Enough for a few readers at different places; a walk needs one.
constexpr std::size_t cached_blocks = 4;

std::size_t fill_with_gaps(std::span<record> out, std::uint64_t at_most) {
  const std::size_t count = std::min(out.size(), at_most);
  std::fill_n(out.begin(), count, gap{gap_reason::damaged_file});
  return count;
}

}  // namespace

std::string describe_records(sequence_range records, pid_t tid) {
  return "records " + std::to_string(records.oldest) + " to " + std::to_string(records.total - 1) +
         " of thread " + std::to_string(tid);
}

const record_block* block_cache::get(const chunk_location& chunk) {
  auto found = std::ranges::find(blocks_, chunk.offset, &cached_block::offset);
  if (found == blocks_.end()) {
    if (blocks_.size() < cached_blocks) blocks_.emplace_back();
    found = std::prev(blocks_.end());
    found->offset = 0;  // In case decoding runs out of memory.
    const auto payload = chunks_.load(chunk);
    found->is_whole = payload && codec_.decode(*payload, chunk.header.count, found->block);
    found->offset = chunk.offset;
    if (!found->is_whole)
      chunks_.damage().add(describe_records(records_of(chunk), chunk.header.tid) + " are damaged");
  }
  blocks_.splice(blocks_.begin(), blocks_, found);
  return found->is_whole ? &found->block : nullptr;
}

void file_records::read(sequence_number first, std::span<record> out) {
  for (std::size_t done = 0; done < out.size();) done += read_some(first + done, out.subspan(done));
}

// Reads to the end of one chunk, or of one hole.
std::size_t file_records::read_some(sequence_number first, std::span<record> out) {
  const auto chunk = std::ranges::partition_point(
      chunks_, [first](const chunk_location& each) { return records_of(each).total <= first; });
  if (chunk == chunks_.end()) return fill_with_gaps(out, out.size());
  const sequence_range held = records_of(*chunk);
  if (first < held.oldest) return fill_with_gaps(out, held.oldest - first);
  const record_block* block = cache_->get(*chunk);
  if (!block) return fill_with_gaps(out, held.total - first);

  const auto ids =
      std::span(block->ids).subspan(first - held.oldest, std::min(out.size(), held.total - first));
  std::ranges::transform(ids, out.begin(),
                         [edges = block->edges.data()](edge_id id) { return edges[id]; });
  return ids.size();
}

}  // namespace bts::file
