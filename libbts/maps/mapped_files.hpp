// SPDX-License-Identifier: MIT
// The files behind a live process's mappings.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include <bts/event.hpp>

#include "process/breakpoints.hpp"
#include "support/proc_files.hpp"

namespace bts {

// Tells apart files that share a path and an inode. When a file of an overlay is first written, a
// copy takes its place, and those who have mapped it keep the original.
struct file_version {
  dev_t device = 0;  // By fstat, which on an overlay is not the one that the maps show.
  std::int64_t changed_seconds = 0;
  std::int64_t changed_nanoseconds = 0;
  friend auto operator<=>(const file_version&, const file_version&) = default;
};

// All zero if the descriptor is not open.
file_version version_of(int file);

struct described_mapping {
  std::shared_ptr<const code_mapping> mapping;
  file_version version;  // Only if the mapping `has_file`.
};

// Describes `part` of an executable entry of `maps`.
described_mapping describe_mapping(pid_t tid, const maps_entry& entry, address_range part,
                                   const std::vector<maps_entry>& maps,
                                   const breakpoint_table& memory);

// Whether the open file holds the build that `mapping` was made from.
bool holds_build_of(int file, const code_mapping& mapping);
// Opens `path` if it is a regular file and holds that build.
unique_fd open_same_build(const std::string& path, const code_mapping& mapping);
// Opens the file of one of a live process's mappings, though we may know no path to it. Without
// CAP_SYS_ADMIN, a file that has no name must be the program, or be open in the process.
unique_fd open_through_process(pid_t pid, const code_mapping& mapping);

// Opens `path`, as we or the thread see it, if that still leads to `file`.
unique_fd open_mapped_file(pid_t tid, const std::string& path, const file_identity& file);
// Whether `path` still leads to `file`.
bool is_still_there(pid_t tid, const std::string& path, const file_identity& file);

}  // namespace bts
