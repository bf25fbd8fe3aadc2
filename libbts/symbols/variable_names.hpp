// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <string>

#include "symbols/code_module.hpp"

namespace bts {

// "table", or "table+0x28" for an address within it. Empty if no variable is there. This searches
// all the module's symbols.
std::string variable_name(code_module& module, std::uint64_t elf_address);

}  // namespace bts
