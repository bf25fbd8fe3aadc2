// SPDX-License-Identifier: MIT
// The privileges of the tool, and of the programs that it traces.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include <bts/error.hpp>

namespace bts::tool {

// Fails if the tool was made setuid or setgid, or given a file capability other than CAP_IPC_LOCK:
// whoever can run it could then control any process.
result<void> refuse_borrowed_privileges();

// With CAP_IPC_LOCK on its file the tool starts out undumpable, as would its children, which it
// could then not trace. The kernel still keeps out tracers that lack the capability.
void allow_tracing_of_children();

// The environment as it was given, if the dynamic linker has taken variables out of it, as it does
// for a program with file capabilities.
std::optional<std::vector<std::string>> environment_before_loader();

// Whether a capability, such as CAP_SYS_PTRACE, is in effect.
bool has_capability(int capability);

// If so, no capability lifts a resource limit.
bool is_in_user_namespace();

// The number in /proc/sys/kernel/NAME, if this kernel has that setting.
std::optional<long long> read_kernel_setting(const std::string& name);

// If the program that `pid` has just executed would have gained privileges, had it not been traced:
// a sentence that says so.
std::optional<std::string> privilege_lost_to_tracing(pid_t pid);

}  // namespace bts::tool
