// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <bts/error.hpp>

namespace bts {

// Says which rule made attaching to `tid` fail with errno `cause`, and what lifts it.
error explain_refusal(pid_t tid, int cause);

// Whether the kernel exempts this process from RLIMIT_MEMLOCK.
bool may_lock_any_amount();

}  // namespace bts
