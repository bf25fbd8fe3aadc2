// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <string>

#include "register_layout.hpp"

namespace bts::gdb {

// The XML from which GDB learns the architecture and the registers. Slots of one feature must be
// adjacent. The names of types and fields are those that GDB shows for a native process.
std::string describe_target(std::span<const register_slot> slots, bool is_32_bit);

}  // namespace bts::gdb
