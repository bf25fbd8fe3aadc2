// SPDX-License-Identifier: MIT
// Puts a diagnosis into words.
#pragma once

#include <string>
#include <vector>

#include <bts/diagnosis.hpp>

namespace bts::tool {

// "SIGSEGV in thread 812: jumped to unmapped 0x7ffff7fbc110".
std::string cause_headline(const diagnosis& found);

// Whose doing it was, a line for each fact and the most telling first.
std::vector<std::string> cause_details(const diagnosis& found);

}  // namespace bts::tool
