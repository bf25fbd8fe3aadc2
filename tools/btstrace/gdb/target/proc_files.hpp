// SPDX-License-Identifier: MIT
// What /proc knows of a thread.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

#include <bts/error.hpp>

namespace bts::gdb {

result<std::string> read_whole_file(const std::string& path);
result<std::string> read_link(const std::string& path);
std::string proc_path(pid_t tid, std::string_view name);

// The text of a maps or smaps file, without the memory that `translate` has put into the process.
std::string without_code_cache(std::string_view maps);

// The letter that ps shows: 't' in a tracing stop, 'Z' for a zombie. 'X' if the thread is gone.
char scheduler_state(pid_t tid);

}  // namespace bts::gdb
