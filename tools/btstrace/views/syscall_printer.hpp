// SPDX-License-Identifier: MIT
// `show --syscalls`.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "views/view_command.hpp"

namespace bts::tool {

struct syscall_listing {
  std::optional<std::uint64_t> last;  // For each thread.
  bool oldest_first = false;
  bool merges = false;
  bool as_jsonl = false;
  bool shows_arguments = false;
  std::function<bool(const place&)> keeps_caller;  // Empty to keep all.
};

// The trace must have time marks.
void print_system_calls(view_context& view, const syscall_listing& listing);

}  // namespace bts::tool
