// SPDX-License-Identifier: MIT
// Keeps a service alive when `btstrace record -p` is killed.
//
// A process under `step` or `translate` can't run on without its tracer, and nothing can catch
// SIGKILL. So the process that the user started only waits, and a second one does the tracing. That
// has a process group and a name of its own, and detaches as at Ctrl-C when the first is gone.
#pragma once

#include <sys/types.h>

#include <bts/error.hpp>

namespace bts::tool {

// False if this process may attach to `target` but a child of it may not, or if it is the target.
bool second_process_can_attach(pid_t target);

// Returns in the second process, or with an error in the first. Otherwise the first passes on each
// signal that it gets and exits as the second does, or with `failure_status` if that is killed.
// Needs a signal_inbox that is not open yet.
result<void> continue_in_second_process(int failure_status);

}  // namespace bts::tool
