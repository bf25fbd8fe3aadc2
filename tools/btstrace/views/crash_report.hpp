// SPDX-License-Identifier: MIT
// Why a thread ended, and how it got there.
#pragma once

#include <cstdint>

#include <bts/resolver.hpp>

#include "views/output.hpp"

namespace bts::tool {

inline constexpr std::uint64_t default_report_rows = 12;

// The event of the signal that killed the process in this thread; null if there is none.
const event* find_fatal_signal(const trace& source, thread_id thread);

// Null if it has not ended.
const thread_ended* find_end(const trace& source, thread_id thread);

// The cause of its crash or else where it stands, its last `rows` steps, and its call stack.
void print_thread_report(resolver& code, const thread_info& thread, std::uint64_t rows,
                         output& out);

// For `record`: reports on standard error each thread that a signal killed, or only those of one
// process. Prints nothing if there is none.
void print_crash_report(const trace& source, symbol_options options = {}, pid_t only_pid = 0);

}  // namespace bts::tool
