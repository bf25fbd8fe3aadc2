// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

extern "C" {

// Takes counted_branch, which goes to itself, `count` times.
void take_branches(std::uint64_t count);
extern const char counted_branch[];

// Sets the thread's affinity with one system call, between two branches.
void move_between_branches(std::uint64_t cpu_mask);
extern const char branch_before_move[];
extern const char branch_after_move[];

// Its first instruction is the jump.
void jump_to(std::uint64_t target);

// Stops just before interrupted_point, in a restartable sequence, and again where that aborts to.
void stop_inside_sequence(void* rseq_area);
extern const char interrupted_point[];
}
