// SPDX-License-Identifier: MIT
#include "sources/translate/mailbox.hpp"

#include "sources/translate/routine.hpp"

namespace bts::translate {
namespace {

// In rounds of about a nanosecond.
constexpr std::uint32_t patience_to_be_heard = 6'000;
constexpr std::uint32_t patience_for_answer = 1'000'000;

// Goes on once the field is 0, and traps if it stays otherwise. Clobbers rcx and r11.
void emit_wait(routine& code, std::size_t field, std::uint32_t rounds) {
  Xbyak::Label again, cleared;
  code.mov(code.r11d, rounds);
  code.L(again);
  code.mov(code.ecx, code.field32(field));
  code.jrcxz(cleared);
  code.lea(code.ecx, code.ptr[code.r11 - 1]);
  code.mov(code.r11d, code.ecx);
  code.loop(again);
  code.hlt();
  code.L(cleared);
}

// Leaves r11 as it was, and clobbers rcx.
void emit_exchange(routine& code, question asked) {
  code.mov(code.field32(offsetof(control_block, awaits_answer)), 1);
  code.mov(code.field32(offsetof(control_block, question)), static_cast<std::uint32_t>(asked));
  emit_wait(code, offsetof(control_block, question), patience_to_be_heard);
  emit_wait(code, offsetof(control_block, awaits_answer), patience_for_answer);
  code.mov(code.r11, code.field(offsetof(control_block, position)));
}

// Jumps to the answer. Returns a trap, for the tracer to give as one.
offset emit_continuation(routine& code) {
  code.jmp(code.field(offsetof(control_block, answer)));
  const offset trap = code.here();
  code.hlt();
  return trap;
}

}  // namespace

void mailbox::reset(assembler& out) {
  routine code(out);
  ask_for_link_ = code.here();
  code.mark(stage::asking);
  code.mov(code.field(offsetof(control_block, spilled)), code.rcx);
  code.mark(stage::asking, rcx_spilled);
  emit_exchange(code, question::link);
  code.mov(code.rcx, code.field(offsetof(control_block, spilled)));
  link_refusal_ = emit_continuation(code);

  ask_for_target_ = code.here();
  code.mark(stage::searching);
  code.mov(code.field(offsetof(control_block, subject)), code.r10);
  emit_exchange(code, question::target);
  target_refusal_ = emit_continuation(code);
}

//     mov qword gs:[subject], this stub
//     jmp ask
void mailbox::emit_link_stub(assembler& out) const {
  const offset stub = out.here();
  out.emit({0x65, 0x48, 0xc7, 0x04, 0x25});
  out.number<std::uint32_t>(offsetof(control_block, subject));
  out.number(stub);
  out.branch({0xe9}, ask_for_link_);
}

}  // namespace bts::translate
