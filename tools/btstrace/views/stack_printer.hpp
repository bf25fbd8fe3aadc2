// SPDX-License-Identifier: MIT
#pragma once

#include <bts/diagnosis.hpp>

#include "views/output.hpp"

namespace bts::tool {

// Innermost first, with the machinery in one line, inlined calls spelled out and recursion folded.
void print_stack(const diagnosis& found, output& out);

}  // namespace bts::tool
