// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "views/view_command.hpp"

namespace bts::tool {

// The part of `profile` that is about time: the `top` functions that ran longest, and those that
// waited longest.
void print_time_profile(view_context& view, std::uint64_t top);

}  // namespace bts::tool
