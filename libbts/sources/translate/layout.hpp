// SPDX-License-Identifier: MIT
// The memory that the translator shares with a traced address space, and the conventions of the
// code in it. docs/translator.md has the overview.
//
// Translated code takes three things from the thread:
//   gs    points to the thread's control block
//   r11   points to the next free record of the thread's buffer
//   r10   is scratch
// The program's own r10 and r11 live in the control block, and are loaded around each use. No
// emitted instruction changes the flags, but for those of the call gate, which puts them back.
#pragma once

#include <sys/resource.h>
#include <sys/stat.h>

#include <cstddef>
#include <cstdint>

#include "sources/finished_syscall.hpp"
#include "support/address_range.hpp"

namespace bts::translate {

// A position in the arena, counted from its start. It is a type of its own so that it can't be
// mixed up with an address of the program's; arena::address() says where the thread sees it. The
// shared cache is mapped just below the arena, so its positions are negative.
enum class offset : std::int32_t { none };  // No code is at the start.

constexpr bool is_in_shared_cache(offset at) {
  return at < offset::none;
}

constexpr std::uint32_t bytes_before(offset at) {
  return static_cast<std::uint32_t>(at);
}

constexpr offset operator+(offset at, std::size_t bytes) {
  return static_cast<offset>(bytes_before(at) + bytes);
}

constexpr offset operator-(offset at, std::size_t bytes) {
  return static_cast<offset>(bytes_before(at) - bytes);
}

constexpr std::uint32_t operator-(offset later, offset earlier) {
  return bytes_before(later) - bytes_before(earlier);
}

// The arena or the shared cache, as both sides see it.
struct cache_view {
  std::uint8_t* origin = nullptr;  // Of the offsets, in the tracer.
  std::uint64_t base = 0;          // The same, in the program.

  [[nodiscard]] std::uint8_t* data(offset at) const {
    return origin + static_cast<std::int32_t>(at);
  }
  [[nodiscard]] std::uint64_t address(offset at) const {
    return base + static_cast<std::int32_t>(at);
  }
};

// Where a process has the images whose shared translations it runs; see image_bindings.hpp.
// Translated code can add but not subtract or compare, so much is stored negated.
struct binding_tables {
  static constexpr std::size_t most_ranges = 1024;
  static constexpr std::size_t most_images = 4096;

  struct range {
    std::uint64_t negated_start;
    std::uint64_t negated_end;  // 0 ends the list.
    std::uint64_t negated_bias;
  };
  struct slot {
    std::uint64_t start;
    std::uint64_t negated_start;
  };

  range ranges[most_ranges + 1];
  slot slots[most_images];  // By the image's number.
};

// Adding a target to this does not give 0, unless the target is not canonical.
inline constexpr std::uint64_t no_key = std::uint64_t{1} << 63;

// What the call gate looks at. The tracer changes it while threads read it; see syscall_rules.hpp.
struct syscall_tables {
  static constexpr std::size_t known_calls = 512;  // Those of the x32 ABI begin here.
  static constexpr std::size_t most_entries = 440;

  std::uint8_t rules[known_calls];  // A syscall_rule for each number.
  std::uint64_t range_count;
  address_range ranges[most_entries];  // They cover all code, and the arena.
  std::uint64_t inode_count;           // More than most_entries stands for every file.
  std::uint64_t inodes[most_entries];  // Of the files that code is mapped from.
};

// Indirect branches go through tables that the target's low 16 bits index.
inline constexpr std::uint32_t table_slots = 1 << 16;
inline constexpr std::uint32_t table_bytes = table_slots * sizeof(std::uint64_t);

// Writable: where each kind of indirect branch last found its target.
inline constexpr offset return_table{0};
inline constexpr offset jump_table = return_table + table_bytes;
// From here to the threads' slots the program can read and execute, but not write.
inline constexpr offset search_table = jump_table + table_bytes;
inline constexpr offset syscall_tables_start = search_table + table_bytes;
inline constexpr offset binding_tables_start =
    syscall_tables_start + page_ceiling(sizeof(syscall_tables));
inline constexpr offset cache_start = binding_tables_start + page_ceiling(sizeof(binding_tables));

// As the translated code logs a branch. Both numbers index tables that the tracer keeps.
struct alignas(8) raw_record {
  std::uint32_t edge;
  std::uint32_t target;  // Only if the edge is indirect.
};

// The system call that a thread has brought to the gate.
struct gate_frame {
  std::uint64_t pc;      // Of the program's `syscall`.
  std::uint64_t resume;  // The translation of what follows that.
  // The program's registers. `rsi` and `rdx` together serve as the iovec of a write.
  std::uint64_t rax, rcx, rdi, rsi, rdx, r8, r9;
  std::uint64_t flags;  // As `lahf; seto al` leave them in ax.
  std::uint64_t rule;
  std::uint64_t result;

  std::uint64_t stops_all;  // Whether every call is to be brought to the tracer.
  std::uint64_t keeps_output;

  // Those of the tracer's signals that the program has blocked; see signal_shield.
  std::uint64_t hidden_signals;
  std::uint64_t next_hidden_signals;
  std::uint64_t mask_argument;  // What sigprocmask gets in place of the program's set.
  std::uint64_t touched_mask;

  struct stat opened_file;
};

// See signal_gate.hpp.
struct signal_notes {
  struct continuation {
    std::uint64_t pc;
    std::uint64_t body;  // Its translation.
  };

  std::uint64_t takes_detour;  // Whether handler_detour is active.
  std::uint64_t handler_mask;  // What the kernel blocked for the handler.
  std::uint64_t has_entered;

  continuation expected[2];     // A handler that returns anywhere else calls the tracer.
  std::uint64_t patched_frame;  // The context that has a cache address in place of `returned_to`.
  std::uint64_t returned_from, returned_to;
  std::uint64_t returned_at;  // A position, as in the control block.
  std::uint64_t has_returned;
};

// See switch_placer.hpp.
struct switch_notes {
  enum class method : std::uint32_t { none, by_count, each_call };

  method how;
  std::uint64_t end_of_lap;
  std::uint64_t switches_before;  // The thread's context switches before it entered the cache.
  std::uint64_t checked_at;       // By the time stamp counter.
  std::uint64_t wanted, placed;   // Pairs of records, since it entered.
  std::uint64_t next_position, next_placed;
  rusage usage;
};

struct control_block {
  // Of the next free record. Storing it is what makes a branch count.
  std::uint64_t position;
  std::uint64_t r10;
  std::uint64_t r11;
  std::uint64_t spilled;      // The program's rcx, rsi or rdi, while we need it.
  std::uint64_t own_address;  // What gs points to.
  std::uint64_t gs_base;      // What the program takes it to point to.
  // What gives 0 when added to the address of the thread's rseq_cs field: plain, and from fs.
  std::uint64_t rseq_key;
  std::uint64_t rseq_key_from_fs;

  // See mailbox.hpp. The tracer polls these, so they have a cache line of their own.
  alignas(64) std::uint32_t question;  // The tracer clears it when it takes it,
  std::uint32_t awaits_answer;         // and this when it has answered.
  std::uint64_t subject;
  std::uint64_t answer;
  std::uint32_t searches;  // See target_lookup.

  alignas(64) gate_frame call;
  signal_notes signals;
  switch_notes switches;
  std::uint32_t sequence_progress;  // See sequence_emitter.hpp.
};

// As the gate logs a call that is_noteworthy().
struct raw_syscall {
  std::uint64_t position;  // As in the control block.
  std::uint32_t number;
  std::uint32_t descriptor;
  std::int64_t result;
  std::uint64_t output_start;  // What syscall_journal::output_end was before its bytes.
};

// Storing the count is what makes an entry count. Entry `n` is at `n` modulo the size.
template <std::size_t Size>
struct raw_syscall_ring {
  static constexpr std::size_t size = Size;
  std::uint64_t count;
  raw_syscall entries[Size];
};

// The newest noteworthy calls since the thread last stopped.
struct syscall_journal {
  raw_syscall_ring<64> failures;
  // Counts all bytes ever put into `output`, which is a ring too. The bytes of one call are never
  // split: the rest of the ring is skipped if they don't fit.
  std::uint64_t output_end;
  raw_syscall_ring<512> writes;
  std::uint8_t output[8 * most_output_bytes];
};

// As the gate logs every call. Times are counts of the time stamp counter.
struct raw_timed_call {
  std::uint64_t position;  // As in the control block.
  std::uint64_t number;
  std::uint64_t arguments[6];
  std::uint64_t start;
  std::uint64_t end;
  std::int64_t result;
};

// The calls since the thread last stopped, which the sampler takes while it runs; see time_probe.
struct alignas(64) time_journal {
  static constexpr std::size_t size = 2048;

  // Counts the starts and the ends of calls, so it is odd during one. Storing it is what makes each
  // count. Call `n` is at `n` modulo the size.
  std::uint64_t steps;
  std::uint64_t step_limit;  // From here on the journal is full, and the gate traps.
  std::uint64_t bell;        // If not 0, the address of a byte to set when a call ends.
  std::uint8_t own_bell;
  alignas(64) raw_timed_call calls[size];
};

// If calls are timed, this lies just before each thread's slot; see call_stamp.hpp.
struct call_stamps {
  static constexpr std::size_t size = 1 << 16;
  static constexpr unsigned position_bits = 24;

  // The low bits of the record's position, and above them those of the time stamp counter.
  std::uint64_t entries[size];
  std::uint8_t unused[page_size - 4 * sizeof(std::uint64_t)];
  std::uint64_t count;  // Since the thread last stopped. Stamp `n` is at `n` modulo the size.
  std::uint64_t rax, rcx, rdx;
};

// What each thread has of the arena, followed by a guard page. It starts out logging into
// `records`. A store to the guard page tells the tracer that the buffer is full, so translated code
// never checks.
struct thread_slot {
  control_block control;
  syscall_journal journal;
  time_journal times;
  alignas(page_size) raw_record records[1 << 14];
};

inline constexpr std::uint32_t most_slots = 4000;

// `hlt` calls the tracer. Unlike int3 it faults before it completes, so its address is exact, and
// it comes again if its signal is lost in one that somebody sent.
inline constexpr std::uint8_t trap_opcode = 0xf4;

// For what running threads read: they see all that was stored before.
inline void publish(std::uint64_t& word, std::uint64_t value) {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}

}  // namespace bts::translate
