// SPDX-License-Identifier: MIT
#pragma once

#include <string>
#include <string_view>

#include <bts/error.hpp>

namespace bts::gdb {

// The XML behind GDB's `info os TYPE`, which describes this machine as it is now. An empty `type`
// lists the types; an unknown one is not_found.
result<std::string> system_listing(std::string_view type);

}  // namespace bts::gdb
