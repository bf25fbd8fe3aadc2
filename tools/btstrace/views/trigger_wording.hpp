// SPDX-License-Identifier: MIT
// How the report on a triggered snapshot begins.
#pragma once

#include <string>

#include <bts/resolver.hpp>
#include <bts/trigger.hpp>

#include "views/output.hpp"

namespace bts::tool {

// What fired and, for a slow call, where its time went.
void print_trigger(resolver& code, const fired_trigger& fired, output& out);
// The same as one object. docs/views.md has the schema.
std::string trigger_object(resolver& code, const fired_trigger& fired);

}  // namespace bts::tool
