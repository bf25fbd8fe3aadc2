// SPDX-License-Identifier: MIT
// The interface between the session and the sources.
//
// The session deals with signals, system call stops, new threads, exec and exit. A recorder
// decides how its thread runs the program's instructions, and keeps the records.
#pragma once

#include <memory>

#include <bts/recording.hpp>

#include "sources/traced_thread.hpp"

namespace bts {

enum class run_mode { freely, one_instruction };

// Who brought a stop about.
enum class stop_owner {
  program,   // The stop means what it seems to.
  source,    // The source caused it, and its signal is not to be delivered.
  stepped,   // The same, and one instruction has run.
  repeated,  // The same, and a `rep` instruction has run one of its rounds.
};

// Records one thread. Histories share it, so it can outlive the thread: after finish() only
// held(), read() and counters() are called.
class recorder : public record_store {
 public:
  // Resumes the stopped thread at its program counter. No signal is to be delivered, and no system
  // call is in progress. A call that changes code, signals or threads must be made under
  // PTRACE_SYSCALL. The thread must stop before it runs an instruction that has a breakpoint,
  // except for the first one of `one_instruction`. An error ends the tracing of the process.
  virtual result<void> run(run_mode mode) = 0;

  // Sees every stop first, also those that follow a resume by the session. Leaves the thread with
  // the program's own registers, and with all its branches counted in held().
  virtual result<stop_owner> stopped() = 0;

  // Does what the running thread has asked for without stopping, if anything; says whether it has.
  // The session asks, for a short while, the thread that it last handled.
  virtual bool attend() { return false; }

  // The thread is about to get a signal or to be detached.
  virtual void before_diversion() {}
  // After that, at the signal's own stop: lets the thread run freely from the signal's handler on,
  // with no stop there. False, and nothing is done, if the source needs that stop.
  virtual result<bool> deliver(int /*signal*/) { return false; }
  // Whether the running thread has yet to reach the handler that deliver() has sent it to.
  virtual bool is_entering_handler() { return false; }
  // Tells the thread of handlers that it has entered or left without a stop, and says whether there
  // were any: two at most between stops. The thread may be running. stopped() does it too.
  virtual bool report_signals() { return false; }
  // The caller sees a stop, or ends one.
  virtual void paused(bool /*is_paused*/) {}
  // A system call has returned: one made under PTRACE_SYSCALL, or passed to
  // traced_thread::note_unfollowed_call().
  virtual void call_returned(const system_call& /*call*/) {}
  // The thread has a new address space, and perhaps a new id.
  virtual void executed() {}

  // For a thread that sleeps in a system call, where the kernel says that it will go on at `pc`:
  // where the program will.
  virtual std::uint64_t address_after_call(std::uint64_t pc) { return pc; }

  // Passes all records so far to the sink, if there is one. The thread may be running.
  virtual void flush() {}
  // The thread is gone or about to be detached. Flushes. `lost`: the program runs on unrecorded,
  // so the records end in a gap.
  virtual void finish(bool lost) = 0;

  virtual thread_counters counters() = 0;
  // Whether the watermark was reached since the last call. Asked after each stop, and when
  // descriptor() is readable, which it must no longer be afterwards.
  virtual bool take_watermark() = 0;
  // For a source that reaches the watermark without stopping the thread; otherwise -1.
  virtual int descriptor() { return -1; }
};

// For halt_others(): whether to wait for the stop of a thread that has been interrupted. One that
// is entering a handler has more to do first than to stop, and is never given up on.
inline bool is_awaited(const tracee& task, recorder* records, halting which,
                       std::uint64_t deadline_ns) {
  return which == halting::every_thread || (records != nullptr && records->is_entering_handler()) ||
         task.stops_by(deadline_ns);
}

// Whether the program's code runs where it is, at the kernel's pace: breakpoints are then int3,
// and the program survives the tracer's death.
constexpr bool runs_in_place(source_kind source) {
  return source == source_kind::hardware || source == source_kind::trap;
}

// Each starts recording a stopped thread, or says why it can't.
result<std::shared_ptr<recorder>> start_step_recorder(traced_thread& thread);
result<std::shared_ptr<recorder>> start_translate_recorder(traced_thread& thread);
// The two halves of the last, for a thread whose stop must not be disturbed: it is set up when it
// first runs.
result<void> check_translatable(const traced_thread& thread);
std::shared_ptr<recorder> start_translating_later(traced_thread& thread);
// For a thread that `translate` has turned down: steps it, until it runs another program.
std::shared_ptr<recorder> start_stepping_until_exec(traced_thread& thread);
// For a thread at an exec: finishes `earlier`, and goes on from its records. Changes nothing if it
// fails.
result<std::shared_ptr<recorder>> switch_to_translate(traced_thread& thread, recorder& earlier);
// `source` is `hardware` or `trap`.
result<std::shared_ptr<recorder>> start_module_recorder(traced_thread& thread, source_kind source);

}  // namespace bts
