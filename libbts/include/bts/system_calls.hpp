// SPDX-License-Identifier: MIT
// The names of system calls.
#pragma once

#include <string_view>

#include <bts/export.h>

namespace bts {

// "openat". Empty for a number that the kernel headers did not have when the library was built.
BTS_API std::string_view system_call_name(int number, bool is_32_bit);

}  // namespace bts
