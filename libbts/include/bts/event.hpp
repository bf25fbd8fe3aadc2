// SPDX-License-Identifier: MIT
// What happened to a thread between its records.
#pragma once

#include <sys/types.h>
#include <sys/user.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <bts/record.hpp>

namespace bts {

using registers = user_regs_struct;
using bytes = std::vector<std::uint8_t>;

// A range of executable memory. All the threads that saw it share one object.
struct code_mapping {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t file_offset = 0;    // Of `start`.
  std::uint64_t image_offset = 0;   // Where in the file the ELF image begins.
  std::string path;                 // As the kernel names it: may be empty, or "[vdso]".
  bytes build_id;                   // Empty if there is none.
  bool has_file = false;            // If false, code_saved events carry the bytes that ran.
  std::uint32_t code_checksum = 0;  // Tells builds apart that have no id; 0 if there is none.
  friend bool operator==(const code_mapping&, const code_mapping&) = default;
};

// A copy of code that no file holds.
struct code_copy {
  std::uint64_t address = 0;
  bytes contents;
  friend bool operator==(const code_copy&, const code_copy&) = default;
};

// The state of a thread as a signal struck it.
struct crash_state {
  registers regs{};
  bytes code;   // From the program counter on, as far as one instruction can reach.
  bytes stack;  // From the stack pointer up.
  // If the instruction at the program counter is a return or an indirect branch: its target.
  std::optional<std::uint64_t> branch_target;
};

// Recording of the thread began at `pc`.
struct thread_started {
  std::uint64_t pc = 0;
  pid_t parent_tid = 0;  // Whoever created it; 0 if it was launched or attached to.
};

// The thread ended, or its recording did, at `pc` (0 if that is not known).
struct thread_ended {
  std::uint64_t pc = 0;
  bool detached = false;
  int wait_status = 0;         // As from waitpid, unless detached.
  bool ended_process = false;  // It called exit_group, and so took the other threads with it.
};

// A signal at `pc` either entered a handler or killed the process.
struct signal_delivered {
  int number = 0;
  int code = 0;                     // si_code.
  std::uint64_t fault_address = 0;  // si_addr, for a fault.
  std::uint64_t pc = 0;
  std::uint64_t handler = 0;  // Where the thread went on; 0 if it was fatal.
  // If it was fatal; or handled, but a general protection fault or one near the stack pointer.
  std::shared_ptr<const crash_state> crash;
};

// The three events that move the program counter carry two addresses: the straight line of
// execution ended just before `from`, and a new one starts at `to`.
struct signal_returned {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
};

// By a debugger. If it has moved only the stack pointer, the two addresses are the same.
struct pc_moved {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
};

struct rseq_aborted {
  std::uint64_t from = 0;
  std::uint64_t to = 0;
};

// All earlier code is gone; code_mapped events for the new program follow.
struct program_executed {
  std::string path;
  std::uint64_t pc = 0;
  bool is_32_bit = false;
};

// Code events belong to a process and appear in each of its threads; a thread begins with those
// that describe the libraries last unloaded, and what is there already. Each replaces whatever was
// known of its range. The change fell somewhere from `uncertain_since` to the event's own place:
// records in between whose addresses lie in the range are ambiguous.
struct code_mapped {
  std::shared_ptr<const code_mapping> mapping;
  sequence_number uncertain_since = 0;
};

struct code_unmapped {
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  sequence_number uncertain_since = 0;
  pid_t by_tid = 0;  // The thread that did it; 0 if that is not known.
};

// The bytes of part of a mapping that no file holds.
struct code_saved {
  std::shared_ptr<const code_copy> copy;
  sequence_number uncertain_since = 0;
  // Nothing has changed but that the file is gone: the bytes hold for earlier records too.
  bool since_mapped = false;
};

struct event {
  // The event came after record `sequence - 1` and before record `sequence`.
  sequence_number sequence = 0;
  std::variant<thread_started, thread_ended, signal_delivered, signal_returned, pc_moved,
               rseq_aborted, program_executed, code_mapped, code_unmapped, code_saved>
      what;
};

}  // namespace bts
