// SPDX-License-Identifier: MIT
// Making errors inside the library.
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

}  // namespace bts
