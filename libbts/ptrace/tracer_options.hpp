// SPDX-License-Identifier: MIT
// The PTRACE_O_ options that the tracer has given each thread. We add some of our own while a
// thread runs, and the kernel has no request that would tell us what to put back.
//
// They are noted from the tracer's first call on, so the functions that note them take no lock
// and no memory from the heap: a signal handler may call them.
#pragma once

#include "ptrace/kernel_calls.hpp"

namespace bts::emulation {

// After a request that has succeeded.
void note_options_set_by(const ptrace_call& call);
// For each status that the tracer is given.
void note_options_passed_on(pid_t tid, int wait_status);
// A thread has taken the id of its process by exec.
void note_renumbered(pid_t former, pid_t tid);

std::uint32_t tracer_options(pid_t tid);

}  // namespace bts::emulation
