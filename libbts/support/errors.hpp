// SPDX-License-Identifier: MIT
// Making errors inside the library, and noticing in time that it is running short.
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <string_view>

#include <bts/error.hpp>

namespace bts {

error make_error(error_code code, std::string message, std::string remedy = {});

// "<action>: <text of errno>", with the code that fits the errno.
error errno_error(std::string_view action, int number = errno);

// Whether a call of this process failed because it has run out of memory or descriptors.
bool is_shortage(const error& failure);

// "0x1f".
std::string hex(std::uint64_t value);

// Whether this process can still have the few descriptors and the address space that it takes to
// serve one more process, and then to detach and save a trace. Asking before they are all gone is
// what lets the tracer leave cleanly. The error is one that is_shortage().
result<void> check_headroom();

// The error for a std::bad_alloc.
error out_of_memory();

}  // namespace bts
