// SPDX-License-Identifier: MIT
// What `report` says of waits, locks and deadlocks.
#pragma once

#include <string>
#include <vector>

#include <bts/waits.hpp>

#include "views/json_fields.hpp"
#include "views/output.hpp"

namespace bts::tool {

// "for mutex a (0x4040)", "for input on fd 3".
std::string awaited_text(const thread_wait& wait);
// What the thread waits for and who holds that, and what it holds that others wait for.
std::vector<std::string> wait_details(resolver& code, const wait_graph& waits, thread_id thread);
// Each with an empty line before it.
void print_deadlocks(resolver& code, const wait_graph& waits, output& out);

// docs/views.md has the schema of these.
std::string wait_object(resolver& code, const thread_wait& wait);
std::string deadlock_cause_object(resolver& code, const deadlock& cycle);

}  // namespace bts::tool
