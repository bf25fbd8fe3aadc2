// SPDX-License-Identifier: MIT
// The commands that a user can give the stub itself, with GDB's `monitor` or LLDB's
// `process plugin packet monitor`.
#pragma once

#include <string>

#include "conversation.hpp"

namespace bts::gdb {

// Returns the text to show, which may be a complaint. `exit` is the caller's to act on.
std::string run_monitor_command(const conversation& shared, const std::string& command);

}  // namespace bts::gdb
