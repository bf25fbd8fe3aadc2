// SPDX-License-Identifier: MIT
// What the tool says on standard error.
#pragma once

#include <string>
#include <string_view>

#include <bts/error.hpp>

namespace bts::tool {

// Writes "btstrace: TEXT" as one line. Bytes that could drive a terminal are escaped.
void say(std::string_view text);
void warn(std::string_view text);
// Says what failed and what to try next, and returns `exit_status`.
int fail(const error& failure, int exit_status = 1);

// "<action>: <text of errno>".
error system_failure(std::string_view action, int number);

}  // namespace bts::tool
