// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "views/report.hpp"

namespace bts::tool {

// What the other threads were doing at a crash, with `rows` steps of those that ran. Nothing if
// there were none.
void print_bystanders(const report& found, std::uint64_t rows, output& out);

}  // namespace bts::tool
