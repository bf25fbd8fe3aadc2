// SPDX-License-Identifier: MIT
// Becoming the tracer of a new process, or of one that runs already.
#pragma once

#include <vector>

#include <bts/error.hpp>
#include <bts/process.hpp>

#include "process/tracee.hpp"

namespace bts {

// Returns the new process stopped at its first instruction.
result<tracee> launch_stopped(const command& program);

// Returns every thread of the process, each at an interrupt or a group stop.
result<std::vector<tracee>> seize_stopped(pid_t pid);

// Kills a traced child of ours that has one thread, and reaps it.
void kill_and_reap(pid_t pid);

}  // namespace bts
