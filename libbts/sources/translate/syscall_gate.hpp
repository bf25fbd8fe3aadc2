// SPDX-License-Identifier: MIT
// How translated code makes system calls.
//
// Every `syscall` of the program becomes a jump to one routine, the *gate*. That looks up the
// call's rule, and either makes the call or traps. After a call it *follows up*: it logs a failure
// or output in the thread's journal, corrects a signal mask, or looks at a file that was opened.
//
// A thread can stop anywhere in the gate, most often right after the call. The program's registers
// are in the gate_frame throughout, so the tracer never lets it go on in there: it puts the thread
// before or after the call, and does a follow-up that is unfinished itself. Each follow-up takes
// effect with one last store, so none is done twice.
#pragma once

#include "sources/translate/assembler.hpp"
#include "sources/translate/signal_gate.hpp"
#include "sources/translate/thread_buffer.hpp"

namespace bts::translate {

class syscall_gate {
 public:
  // Emits the routine.
  void reset(assembler& out);
  // Replaces a `syscall`. Goes on with r11 the pointer and r10 scratch.
  void emit_call(assembler& out, std::uint64_t pc) const;
  // Where a thread that has trapped at the gate can go on to make its call, with no follow-up but
  // that of a failure.
  [[nodiscard]] offset pass() const { return pass_; }
  // The same, and it traps again afterwards.
  [[nodiscard]] offset report() const { return report_; }
  [[nodiscard]] const signal_gate& signals() const { return signals_; }

 private:
  signal_gate signals_;
  offset entry_{};
  offset pass_{};
  offset report_{};
};

// For a thread that stopped in the gate, at `state`: gives `regs` the program's values, but for
// r10 and r11.
void recover_from_gate(registers& regs, stage state, const control_block& control);

// The follow-up of a call that has returned, by the tracer. The thread has its own registers.
void follow_up_call(traced_thread& thread, thread_buffer& buffer);

}  // namespace bts::translate
