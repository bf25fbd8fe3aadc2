// SPDX-License-Identifier: MIT
// Whether ptrace here can do all that tracing needs. An old kernel or a sandbox may lack a request,
// and finding that out halfway would leave a program stopped for ever, or changed.
#pragma once

#include <sys/types.h>

#include <bts/error.hpp>

namespace bts {

// Needs no tracee, and so comes first. It finds the requests that a system call filter refuses.
result<void> check_ptrace_is_permitted();

// Tries the requests that leave a thread as it is, on one that is in a ptrace stop. It finds those
// that the kernel, or an imitation of one, does not have.
result<void> check_ptrace_is_complete(pid_t stopped_tid);

}  // namespace bts
