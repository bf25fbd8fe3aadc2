// SPDX-License-Identifier: MIT
// Seeing through a program's crash handlers to the fault that they were called for.
#pragma once

#include "views/crash_cause.hpp"

namespace bts::tool {

// As explain_signal(), for a fatal signal among the thread's events.
crash_cause explain_crash(resolver& code, const thread_info& thread, const event& happened,
                          const stack_snapshot& stack);

// Empty unless the handler of a fault is on the stack.
std::vector<std::string> explain_fault_being_handled(resolver& code, const thread_info& thread,
                                                     const stack_snapshot& stack);

}  // namespace bts::tool
