// SPDX-License-Identifier: MIT
// The files behind a live process's mappings and descriptors.
#pragma once

#include <memory>
#include <optional>
#include <set>

#include <bts/event.hpp>

#include "process/breakpoints.hpp"
#include "support/proc_files.hpp"

namespace bts {

// Describes `part` of an executable entry of `maps`.
std::shared_ptr<const code_mapping> describe_mapping(pid_t tid, const maps_entry& entry,
                                                     address_range part,
                                                     const std::vector<maps_entry>& maps,
                                                     const breakpoint_table& memory);

// Whether `path` still leads to `file`.
bool is_still_there(pid_t tid, const std::string& path, const file_identity& file);

// Not if the process is not dumpable and we lack privilege.
bool can_see_descriptors(pid_t tid);

// Files that the process can write to, through a descriptor or a shared mapping.
std::set<file_identity> files_open_for_writing(pid_t tid, const std::vector<maps_entry>& maps);

// Nothing unless it is a regular file.
std::optional<file_identity> identify_descriptor(pid_t tid, int descriptor);

// Whether it is some process's /proc/PID/mem.
bool is_process_memory(pid_t tid, int descriptor);

}  // namespace bts
