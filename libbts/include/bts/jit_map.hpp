// SPDX-License-Identifier: MIT
// The names that JIT compilers leave for perf.
#pragma once

#include <sys/types.h>

#include <string>

#include <bts/error.hpp>
#include <bts/export.h>

namespace bts {

// The text of /tmp/perf-PID.map, for a process that runs as `owner`.
//
// Anyone can plant a file there, so it fails with permission_denied if that is a link, is not a
// regular file or belongs to someone else. Also not_found, limit_exceeded or system.
BTS_API result<std::string> read_jit_map(pid_t pid, uid_t owner);

}  // namespace bts
