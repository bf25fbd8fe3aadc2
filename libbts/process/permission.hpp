// SPDX-License-Identifier: MIT
// What this system lets a tracer do. An old kernel or a sandbox may lack a ptrace request, and
// finding that out halfway would leave a program stopped for ever, or changed.
#pragma once

#include <sys/types.h>

#include <bts/error.hpp>

namespace bts {

// Says which rule made attaching to `tid` fail with errno `cause`, and what lifts it.
error explain_refusal(pid_t tid, int cause);

// Whether the kernel exempts this process from RLIMIT_MEMLOCK.
bool may_lock_any_amount();

// Needs no tracee, and so comes first. It finds the requests that a system call filter refuses.
result<void> check_ptrace_is_permitted();

// Tries the requests that leave a thread as it is, on one that is in a ptrace stop. It finds those
// that the kernel, or an imitation of one, does not have.
result<void> check_ptrace_is_complete(pid_t stopped_tid);

}  // namespace bts
