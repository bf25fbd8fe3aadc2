// SPDX-License-Identifier: MIT
#pragma once

#include <string>

#include <bts/error.hpp>
#include <bts/event.hpp>

namespace bts {

// The path of a cached copy of a debug file or binary; not_found if no server has it.
result<std::string> fetch_from_debuginfod(const bytes& build_id, bool wants_debug_file);

}  // namespace bts
