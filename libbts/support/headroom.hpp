// SPDX-License-Identifier: MIT
#pragma once

#include <bts/error.hpp>

namespace bts {

// Whether this process can still have the few descriptors and the address space that it takes to
// serve one more process, and then to detach and save a trace. Asking before they are all gone is
// what lets the tracer leave cleanly. The error is one that is_shortage().
result<void> check_headroom();

// The error for a std::bad_alloc.
error out_of_memory();

}  // namespace bts
