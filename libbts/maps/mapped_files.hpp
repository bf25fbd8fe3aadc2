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

// Describes `part` of an executable entry of `maps`.
std::shared_ptr<const code_mapping> describe_mapping(pid_t tid, const maps_entry& entry,
                                                     address_range part,
                                                     const std::vector<maps_entry>& maps,
                                                     const breakpoint_table& memory);

// Whether `path` still leads to `file`.
bool is_still_there(pid_t tid, const std::string& path, const file_identity& file);

}  // namespace bts
