// SPDX-License-Identifier: MIT
// Which threads the `translate` source takes, and what it says of the others.
#pragma once

#include "sources/traced_thread.hpp"

namespace bts::translate {

// `has_arena`: its address space has one already.
result<void> check_suitable(const traced_thread& thread, bool has_arena);
// `cause`, as the reason why the thread is turned down; unless it is no fault of the thread's.
error refusal(const traced_thread& thread, error cause);

}  // namespace bts::translate
