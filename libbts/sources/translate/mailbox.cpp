// SPDX-License-Identifier: MIT
#include "sources/translate/mailbox.hpp"

namespace bts::translate {
namespace {

// In rounds of about a nanosecond.
constexpr std::uint32_t patience_to_be_heard = 6'000;
constexpr std::uint32_t patience_for_answer = 1'000'000;

//     mov dword gs:[field], value
void emit_post(assembler& out, std::size_t field, std::uint32_t value) {
  out.emit({0x65, 0xc7, 0x04, 0x25});
  out.number<std::uint32_t>(field);
  out.number(value);
}

// Goes on once the field is 0, and traps if it stays otherwise. Clobbers rcx and r11.
//         mov r11d, rounds
//     1:  mov ecx, gs:[field]
//         jrcxz 2f
//         lea ecx, [r11 - 1]
//         mov r11d, ecx
//         loop 1b
//         hlt
//     2:
void emit_wait(assembler& out, std::size_t field, std::uint32_t rounds) {
  out.set(reg::r11, rounds);
  out.emit({0x65, 0x8b, 0x0c, 0x25});
  out.number<std::uint32_t>(field);
  out.emit({if_zero, 10, 0x41, 0x8d, 0x4b, 0xff, 0x41, 0x89, 0xcb, unless_one, 0xed, trap_opcode});
}

// Leaves r11 as it was, and clobbers rcx.
void emit_exchange(assembler& out, question asked) {
  emit_post(out, offsetof(control_block, awaits_answer), 1);
  emit_post(out, offsetof(control_block, question), static_cast<std::uint32_t>(asked));
  emit_wait(out, offsetof(control_block, question), patience_to_be_heard);
  emit_wait(out, offsetof(control_block, awaits_answer), patience_for_answer);
  out.load(reg::r11, offsetof(control_block, position));
}

// Returns where the trap is.
//     jmp gs:[answer]
//     hlt
offset emit_continuation(assembler& out) {
  out.emit({0x65, 0xff, 0x24, 0x25});
  out.number<std::uint32_t>(offsetof(control_block, answer));
  out.emit({trap_opcode});
  return out.here() - 1;
}

}  // namespace

void mailbox::reset(assembler& out) {
  ask_for_link_ = out.here();
  out.mark(phase::asking, 0);
  out.store(offsetof(control_block, spilled), reg::rcx);
  out.mark(phase::asking, 0, rcx_spilled);
  emit_exchange(out, question::link);
  out.load(reg::rcx, offsetof(control_block, spilled));
  link_refusal_ = emit_continuation(out);

  ask_for_target_ = out.here();
  out.mark(phase::searching, 0);
  out.store(offsetof(control_block, subject), reg::r10);
  emit_exchange(out, question::target);
  target_refusal_ = emit_continuation(out);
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
