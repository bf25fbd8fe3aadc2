// SPDX-License-Identifier: MIT
// The times of a file's threads: a chunk for each block, decoded when it is asked for.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "file/chunk_writer.hpp"
#include "file/file_records.hpp"
#include "records/time_blocks.hpp"

namespace bts::file {

// `replaces`: the blocks that were written for the thread before no longer count.
result<void> write_times(chunk_writer& out, const thread_info& thread, const time_block& block,
                         bool replaces);

// The chunks that count. Leaves out those that are out of order or would expand beyond `max_bytes`
// in all, and tells `damage`.
std::map<thread_id, std::vector<chunk_location>> group_times(std::span<const chunk_location> chunks,
                                                             std::uint64_t max_bytes,
                                                             damage_log& damage);

// `chunks` are one of those groups.
thread_times read_times(std::shared_ptr<block_cache> file,
                        std::shared_ptr<const std::vector<chunk_location>> chunks);

}  // namespace bts::file
