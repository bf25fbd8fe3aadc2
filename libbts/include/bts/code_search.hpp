// SPDX-License-Identifier: MIT
// From what a person calls a piece of code to its addresses.
//
// A *location* is one of these; docs/symbols.md has the rules.
//   parse, shape::area, shape::area(int) const, _ZNK5shape4areaEi, parse_*     a function
//   parse.c:120, src/parse.c:120                                               a line
//   0x401136, libc.so.6+0x9a0f0                                                an instruction
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/resolver.hpp>

namespace bts {

// Every place that `location` stands for in the code that the thread has at the end of the trace,
// by address: the entry of each function of that name, or the start of each copy of the line. For
// a session, the thread has no libraries yet at its first instruction.
//
// Fails with invalid_argument if the text is no location. Fails with not_found if it matches
// nothing: the message then gives the cause if that is known, and the remedy has near_names().
BTS_API result<std::vector<const place*>> find_code(resolver& code, thread_id thread,
                                                    std::string_view location);

// Up to five names of functions in the same code that are spelt much like `name`, the nearest
// first.
BTS_API std::vector<std::string> near_names(resolver& code, thread_id thread,
                                            std::string_view name);

}  // namespace bts
