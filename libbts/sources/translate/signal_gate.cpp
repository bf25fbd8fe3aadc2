// SPDX-License-Identifier: MIT
#include "sources/translate/signal_gate.hpp"

#include <ucontext.h>

#include "sources/translate/code_cache.hpp"
#include "sources/translate/thread_buffer.hpp"
#include "sources/translate/timing_routine.hpp"
#include "x86/stack_frames.hpp"

namespace bts::translate {
namespace {

// Where a field is, from gs.
#define BTS_CONTROL(name) offsetof(control_block, name)
#define BTS_FRAME(name) (offsetof(control_block, call) + offsetof(gate_frame, name))
#define BTS_NOTES(name) (offsetof(control_block, signals) + offsetof(signal_notes, name))

// Where a register is in the context that sigreturn finds at the stack pointer.
constexpr std::size_t context_slot(int number) {
  return offsetof(ucontext_t, uc_mcontext.gregs) + number * sizeof(greg_t);
}

class signal_gate_writer : public timing_routine {
 public:
  using timing_routine::timing_routine;

  // The program is before its handler, which the tracer has put in the gate_frame as `pc`, so the
  // first stages of the call gate describe this too. The kernel may have blocked the tracer's
  // signals for the handler; they are hidden instead.
  void write_entry() {
    const std::pair<std::size_t, Xbyak::Reg64> saved[] = {
        {BTS_FRAME(rax), rax}, {BTS_FRAME(rcx), rcx}, {BTS_FRAME(rdi), rdi}, {BTS_FRAME(rsi), rsi},
        {BTS_FRAME(rdx), rdx}, {BTS_FRAME(r8), r8},   {BTS_FRAME(r9), r9}};
    mark(stage::at_gate, r10_live | r11_live);
    keep_taken_registers();
    for (const auto& [position, name] : saved) mov(field(position), name);
    mark(stage::gate_saving_flags);
    lahf();
    seto(al);
    mov(field(BTS_FRAME(flags)), rax);
    mark(stage::gate_deciding);

    mov(field(BTS_FRAME(mask_argument)), tracer_signals);
    mov(edi, SIG_UNBLOCK);
    mov(rsi, field(BTS_CONTROL(own_address)));
    lea(rdx, ptr[rsi + BTS_NOTES(handler_mask)]);
    add(rsi, BTS_FRAME(mask_argument));
    mov(r10d, sizeof(signal_set));
    mov(eax, SYS_rt_sigprocmask);
    syscall();
    mov(rax, qword[rdx]);
    and_(eax, tracer_signals);
    mov(field(BTS_FRAME(hidden_signals)), rax);
    mov(field(BTS_FRAME(touched_mask)), 1);
    mov(field(BTS_NOTES(has_entered)), 1);

    mov(rax, field(BTS_FRAME(flags)));
    add(al, 0x7f);
    sahf();
    for (const auto& [position, name] : saved) mov(name, field(position));
    go_on();
  }

  // Returns where the call lands.
  offset write_return() {
    Xbyak::Label refuse, unexpected, landing;
    mark(stage::gate_deciding);
    check_frame(refuse);
    time_start();
    mov(r11, qword[rsp + context_slot(REG_RAX)]);
    foresee_end();
    mov(rcx, qword[rsp + context_slot(REG_RIP)]);
    mov(field(BTS_NOTES(returned_to)), rcx);
    mov(rax, field(BTS_FRAME(pc)));
    mov(field(BTS_NOTES(returned_from)), rax);
    mov(rax, field(BTS_CONTROL(position)));
    mov(field(BTS_NOTES(returned_at)), rax);
    lea(rax, ptr[rip + unexpected]);
    for (std::size_t i = 0; i < std::size(signal_notes{}.expected); ++i) {
      const std::size_t place = BTS_NOTES(expected) + i * sizeof(signal_notes::continuation);
      cmp(rcx, field(place + offsetof(signal_notes::continuation, pc)));
      cmove(rax, field(place + offsetof(signal_notes::continuation, body)));
    }
    mov(field(BTS_FRAME(resume)), rax);
    mov(field(BTS_NOTES(patched_frame)), rsp);
    lea(rax, ptr[rip + landing]);
    mov(qword[rsp + context_slot(REG_RIP)], rax);
    mov(eax, SYS_rt_sigreturn);
    syscall();
    mark(stage::gate_returned, r11_live);
    hlt();

    L(refuse);
    mark(stage::filtered);
    hlt();

    const offset landed = here();
    L(landing);
    mark(stage::handler_left, r10_live | r11_live);
    keep_taken_registers();
    mark(stage::handler_left);
    end_untimed();
    mov(r10, field(BTS_NOTES(patched_frame)));
    mov(r11, field(BTS_NOTES(returned_to)));
    mov(qword[r10 + context_slot(REG_RIP)], r11);
    mov(field(BTS_NOTES(patched_frame)), 0);
    mov(field(BTS_FRAME(hidden_signals)), 0);
    mov(field(BTS_FRAME(touched_mask)), 1);
    mov(field(BTS_NOTES(has_returned)), 1);
    go_on();
    L(unexpected);
    hlt();
    return landed;
  }

 private:
  void keep_taken_registers() {
    mov(field(BTS_CONTROL(r10)), r10);
    mov(field(BTS_CONTROL(r11)), r11);
  }

  void go_on() {
    mov(r11, field(BTS_CONTROL(position)));
    jmp(field(BTS_FRAME(resume)));
  }

  // There is room for one note, and the thread must come back able to run in the cache. A frame
  // that can't be read faults here, and so is left to the tracer too.
  void check_frame(const Xbyak::Label& refuse) {
    cmp(field(BTS_NOTES(has_returned)), 0);
    jne(refuse, T_NEAR);
    // By this method each timed call must have schedule records, and none are placed here.
    cmp(field32(BTS_CONTROL(switches) + offsetof(switch_notes, how)),
        static_cast<int>(switch_notes::method::each_call));
    je(refuse, T_NEAR);
    mov(rax, qword[rsp]);
    test(dword[rsp + offsetof(ucontext_t, uc_sigmask)], tracer_signals);
    jnz(refuse, T_NEAR);
    test(dword[rsp + context_slot(REG_EFL)], trap_flag);
    jnz(refuse, T_NEAR);
    mov(rax, context_selectors_64);
    cmp(rax, qword[rsp + context_slot(REG_CSGSFS)]);
    jne(refuse, T_NEAR);
  }
};

#undef BTS_CONTROL
#undef BTS_FRAME
#undef BTS_NOTES

// The program may have written over it.
bool is_noted(const std::uint64_t& flag) {
  return __atomic_load_n(&flag, __ATOMIC_ACQUIRE) == 1;
}

}  // namespace

void signal_gate::reset(assembler& out) {
  enter_handler = out.here();
  signal_gate_writer(out).write_entry();
  leave_handler = out.here();
  handler_left = signal_gate_writer(out).write_return();
}

// An interrupted system call either fails or is made again, as the handler's flags have it.
void signal_passage::expect_return_to(const registers& struck) {
  expected_ = {struck.rip, will_restart(struck) ? struck.rip - system_call_code.size() : 0};
}

void signal_passage::prepare_return(traced_thread& thread, code_cache& cache, const arena& memory,
                                    control_block& control, std::uint32_t rseq_signature) const {
  for (std::size_t i = 0; i < expected_.size(); ++i) {
    const std::uint64_t pc = expected_[i];
    const bool is_wanted = pc != 0 && !thread.must_stop_after_handler && !cache.is_full() &&
                           thread.space->code.find(pc) != nullptr;
    const offset body =
        is_wanted ? cache.translate(thread.task.tid(), pc, {}, rseq_signature) : offset::none;
    // The routine's first instruction is none of the program's, so nothing returns there.
    const std::uint64_t nowhere = memory.address(cache.gate().signals().leave_handler);
    control.signals.expected[i] = {body != offset::none ? pc : nowhere, memory.address(body)};
  }
}

void signal_passage::prepare_entry(control_block& control, std::uint64_t handler,
                                   std::uint64_t body) {
  entered_handler_ = control.call.pc = handler;
  control.call.resume = body;
  control.signals.handler_mask = control.signals.has_entered = 0;
}

bool signal_passage::is_entering(const control_block& control) const {
  return entered_handler_ != 0 && !is_noted(control.signals.has_entered);
}

bool signal_passage::report(traced_thread& thread, thread_buffer& buffer) {
  const signal_notes& notes = buffer.control().signals;
  const bool has_returned = !has_reported_return_ && is_noted(notes.has_returned);
  const bool has_entered = entered_handler_ != 0 && is_noted(notes.has_entered);
  if (has_entered) thread.note_handler_entered(std::exchange(entered_handler_, 0));
  if (has_returned) {
    has_reported_return_ = true;
    expected_ = {};
    thread.note_handler_returned(
        buffer.sequence_at(notes.returned_at),
        {notes.returned_from + system_call_code.size(), notes.returned_to});
  }
  return has_entered || has_returned;
}

// A thread that is stopped on its way into the handler is left for the session to find there.
void signal_passage::settle(traced_thread& thread, thread_buffer& buffer, stage state) {
  control_block& control = buffer.control();
  signal_notes& notes = control.signals;
  if (const std::uint64_t frame = std::exchange(notes.patched_frame, 0)) {
    (void)thread.space->memory.write_value(frame + context_slot(REG_RIP), notes.returned_to);
  }
  if (is_entering(control)) {
    control.call.hidden_signals = notes.handler_mask;
    control.call.touched_mask = 1;
  }
  if (state == stage::handler_left) {
    control.call.hidden_signals = 0;
    control.call.touched_mask = notes.has_returned = 1;
  }
  report(thread, buffer);
  entered_handler_ = notes.has_returned = 0;
  has_reported_return_ = false;
}

}  // namespace bts::translate
