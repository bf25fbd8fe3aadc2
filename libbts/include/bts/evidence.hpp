// SPDX-License-Identifier: MIT
// What a trace keeps besides its records and events, to explain a failure that the ring alone would
// not. docs/evidence.md says what is kept, and how much.
//
// The functions take a session, a trace file or the result of trace_at_fault(). For any other
// trace, for an unknown thread and for a file from before there was evidence, they give nothing.
//
// Only the library makes these structures, and later versions may add fields at their ends: keep
// the pointers. They stay valid after the trace is gone, and what they point to never changes.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <bts/export.h>
#include <bts/trace.hpp>

namespace bts {

enum class stack_occasion : std::uint8_t {
  unknown,
  fault,  // A signal killed the thread, or entered a handler as a handled_fault.
  snapshot,
  detach,
  exit,  // It ended by itself, or with its process.
};

struct stack_word {
  std::uint64_t address = 0;
  std::uint64_t value = 0;
  friend bool operator==(const stack_word&, const stack_word&) = default;
};

// A system call in which a thread slept. <bts/waits.hpp> says what it waited for.
struct blocking_call {
  int number = 0;  // From the table that fits saved_stack::is_32_bit.
  std::array<std::uint64_t, 6> arguments{};
  // For a futex: its word and the next four, among which a lock has its owner. Of those four, any
  // that is too large for a thread id reads as 0.
  std::array<std::uint32_t, 5> futex_words{};
};

// What it takes to unwind a thread's stack. <bts/backtrace.hpp> does that.
struct saved_stack {
  stack_occasion occasion = stack_occasion::unknown;
  sequence_number sequence = 0;  // It was taken after record `sequence - 1`.
  registers regs{};
  // If false, the thread was asleep and was not disturbed: only `rip` and `rsp` are known.
  bool has_all_registers = true;
  bool is_32_bit = false;
  // By address. Only the words that point to code or into a stack are kept.
  std::vector<stack_word> words;
  std::shared_ptr<const blocking_call> call;  // Null unless the thread slept in one.
  pid_t inner_tid = 0;  // What the thread calls itself, if it is in another PID namespace.
};

enum class handler_outcome : std::uint8_t {
  unknown,
  running,     // It has not returned: it may have ended the process, or left by longjmp.
  returned,    // To the instruction that the signal struck.
  redirected,  // It returned to other code, as a runtime does that panics or throws.
  abandoned,   // It never returned, and a later fault came from outside it.
};

// A signal that dumps core by default, such as SIGSEGV or SIGABRT, but that entered a handler.
// Whether the program recovered is for the reader to judge, from `outcome` and from how it ended.
struct handled_fault {
  thread_id thread{};
  sequence_number sequence = 0;  // Of its signal_delivered event.
  signal_delivered signal;       // `crash` is always set, but may have only the registers.
  handler_outcome outcome = handler_outcome::unknown;
  sequence_number returned_at = 0;  // If the handler returned: of the signal_returned event.
  std::uint64_t returned_to = 0;
  // How often the program had faulted in the same way at the same instruction, and lived on. If it
  // had, only a few records and no words of the stack may have been kept.
  std::uint64_t earlier_times = 0;
  std::shared_ptr<const saved_stack> stack;  // As the signal struck. Never null.
};

// A process, from its start or from its latest exec on.
struct process_description {
  pid_t pid = 0;
  std::vector<std::string> command;  // Until it calls exec, that of its parent.
  bool command_is_cut = false;
  pid_t parent_pid = 0;
  // The parent as it was at the fork. Null if it was not traced.
  std::shared_ptr<const process_description> parent;
};

struct failed_call {
  sequence_number sequence = 0;  // It came after record `sequence - 1`.
  int number = 0;                // <bts/system_calls.hpp> has its name.
  bool is_32_bit = false;        // Whether `number` is from the 32-bit table.
  int error_number = 0;          // As errno would have it.
  std::uint64_t times = 1;       // At least so many like failures came in a row; this is the last.
};

// What one system call wrote to standard output or standard error.
struct output_piece {
  thread_id thread{};
  sequence_number sequence = 0;  // It came after record `sequence - 1`.
  std::uint64_t order = 0;       // Among the pieces of all threads, as the tracer learned of them.
  int descriptor = 0;            // 1 or 2.
  std::uint64_t size = 0;        // How much was written. `text` may be only the end of that.
  std::string text;              // Any bytes.
};

// The thread's stack at its end, or at the last session::checkpoint() if it has not stopped since.
// May be null.
BTS_API std::shared_ptr<const saved_stack> last_stack(const trace& source, thread_id thread);

// Oldest first: the outermost faults whose handlers are still running, and the latest ones.
BTS_API std::vector<std::shared_ptr<const handled_fault>> handled_faults(const trace& source,
                                                                         thread_id thread);

// The trace as if `fault`, one of its handled_faults(), had been fatal. That thread's records are
// those that led to it, even if the ring has lost them since; its last event is the signal, with no
// handler; and its last_stack() is the fault's. Other threads are as in `source`, which must
// outlive the result. Give it a resolver of its own.
BTS_API std::unique_ptr<trace> trace_at_fault(const trace& source, const handled_fault& fault);

// The process that the thread belongs to. May be null.
BTS_API std::shared_ptr<const process_description> process_of(const trace& source,
                                                              thread_id thread);

// Oldest first.
BTS_API std::vector<std::shared_ptr<const failed_call>> last_failed_calls(const trace& source,
                                                                          thread_id thread);

// Of all threads, oldest first.
BTS_API std::vector<std::shared_ptr<const output_piece>> last_output(const trace& source);

}  // namespace bts
