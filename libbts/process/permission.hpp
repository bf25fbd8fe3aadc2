// SPDX-License-Identifier: MIT
#pragma once

#include <sys/types.h>

#include <bts/error.hpp>

namespace bts {

// Says which rule made attaching to `tid` fail with errno `cause`, and what lifts it.
error explain_refusal(pid_t tid, int cause);

}  // namespace bts
