// SPDX-License-Identifier: MIT
// The privileges that the tool may hold.
#pragma once

#include <bts/error.hpp>

namespace bts::tool {

// Fails if the tool was made setuid or setgid, or given a file capability other than CAP_IPC_LOCK:
// whoever can run it could then control any process.
result<void> refuse_borrowed_privileges();

// Whether a capability, such as CAP_SYS_PTRACE, is in effect.
bool has_capability(int capability);

}  // namespace bts::tool
