// SPDX-License-Identifier: MIT
// The memory that the translator shares with a traced address space, and the conventions of the
// code in it.
//
// Translated code takes three things from the thread:
//   gs    points to the thread's control block
//   r11   points to the next free record of the thread's buffer
//   r10   is scratch
// The program's own r10 and r11 live in the control block, and are loaded around each use. No
// emitted instruction changes the flags.
#pragma once

#include <cstddef>
#include <cstdint>

#include "support/address_range.hpp"

namespace bts::translate {

// Counted from the start of the arena. No code is at 0.
using offset = std::uint32_t;

// Indirect branches go through tables that the target's low 16 bits index.
inline constexpr std::uint32_t table_slots = 1 << 16;
inline constexpr offset table_bytes = table_slots * sizeof(std::uint64_t);

// Writable: where each kind of indirect branch last found its target.
inline constexpr offset return_table = 0;
inline constexpr offset jump_table = return_table + table_bytes;
// From here to the thread slots the program can read and execute, but not write.
inline constexpr offset search_table = jump_table + table_bytes;
inline constexpr offset call_filters = search_table + table_bytes;
inline constexpr offset call_filter_bytes = (1 << 16) + page_size;
inline constexpr offset cache_start = call_filters + 3 * call_filter_bytes;

// A thread slot is a control block, a buffer and a guard page. A store to the guard page tells
// the tracer that the buffer is full, so the translated code never checks.
inline constexpr std::uint64_t buffer_bytes = std::uint64_t{16} << 20;
inline constexpr std::uint64_t slot_bytes = page_size + buffer_bytes + page_size;
inline constexpr std::uint32_t most_slots = 4000;

struct control_block {
  // Of the next free record. Storing it is what makes a branch count.
  std::uint64_t position;
  std::uint64_t r10;
  std::uint64_t r11;
  std::uint64_t spilled;      // The program's rcx, rsi or rdi, while we need it.
  std::uint64_t call_filter;  // The address of one of the filters.
  // What gives 0 when added to the address of the thread's rseq_cs field: plain, and from fs.
  std::uint64_t rseq_key;
  std::uint64_t rseq_key_from_fs;

  // See mailbox.hpp. The tracer polls these, so they have a cache line of their own.
  alignas(64) std::uint32_t question;  // The tracer clears it when it takes it,
  std::uint32_t awaits_answer;         // and this when it has answered.
  std::uint64_t subject;
  std::uint64_t answer;
};

// As the translated code logs a branch. Both numbers index tables that the tracer keeps.
struct alignas(8) raw_record {
  std::uint32_t edge;
  std::uint32_t target;  // Only if the edge is indirect.
};

// `hlt` calls the tracer. Unlike int3 it faults before it completes, so its address is exact, and
// it comes again if its signal is lost in one that somebody sent.
inline constexpr std::uint8_t trap_opcode = 0xf4;

}  // namespace bts::translate
