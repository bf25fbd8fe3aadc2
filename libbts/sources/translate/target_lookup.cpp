// SPDX-License-Identifier: MIT
#include "sources/translate/target_lookup.hpp"

#include <algorithm>

#include "sources/translate/routine.hpp"

namespace bts::translate {
namespace {

// A node is three words.
constexpr std::size_t key_word = 0;  // 1 - target, so that adding the target gives 1.
constexpr std::size_t next_word = 1;
constexpr std::size_t landing_word = 2;

// Matches only a target that is not canonical.
constexpr std::uint64_t no_key = std::uint64_t{1} << 63;

// Returns enter a landing at its start, and jumps after this much.
constexpr std::uint8_t return_part_bytes = 7;

//     lea rsp, [rcx + 8]
//     mov r10, [rcx]
void emit_return_part(assembler& out) {
  out.mark(stage::returning, 0);
  out.emit({0x48, 0x8d, 0x61, 0x08, 0x4c, 0x8b, 0x11});
  out.mark(stage::searching, 0);
}

// The tables are aligned to their size, so a 16-bit move completes the index.
//     mov rcx, table / 8
//     mov cx, r10w
void emit_index(assembler& out, offset table) {
  out.set(reg::rcx, out.address(table) / 8);
  out.emit({0x66, 0x44, 0x89, 0xd1});
}

void store_word(std::uint64_t& word, std::uint64_t value) {
  __atomic_store_n(&word, value, __ATOMIC_RELEASE);
}

}  // namespace

void target_lookup::reset(assembler& out, offset on_miss, bool tables_are_blank) {
  emit_search(out, on_miss);
  reset_recent();
  if (!tables_are_blank) std::fill_n(words(search_table), table_slots, 0);
}

void target_lookup::reset_recent() {
  for (std::uint32_t slot = 0; slot < table_slots; ++slot) reset_recent(slot);
}

void target_lookup::reset_recent(std::uint64_t target) {
  store_word(words(return_table)[target % table_slots],
             memory_.address(search_ - return_part_bytes));
  store_word(words(jump_table)[target % table_slots], memory_.address(search_));
}

// Clobbers rcx, and r11 until it is loaded again.
void target_lookup::emit_search(assembler& out, offset on_miss) {
  emit_return_part(out);
  search_ = out.here();

  routine code(out);
  using namespace Xbyak::util;
  const auto load_index = [&](offset table) {
    code.mov(rcx, code.address(table) / 8);
    code.mov(cx, r10w);
  };
  Xbyak::Label miss, next_node, test_node;
  load_index(search_table);
  code.mov(rcx, qword[rcx * 8]);
  code.jmp(test_node);
  code.L(miss);
  code.jump_to(on_miss);
  code.L(next_node);
  code.mov(rcx, qword[r11 + next_word * 8]);
  code.L(test_node);
  code.jrcxz(miss);
  code.mov(r11, rcx);
  code.mov(rcx, qword[rcx + key_word * 8]);
  code.lea(rcx, ptr[rcx + r10]);
  code.loop(next_node);

  // Both tables learn of the landing, and the thread goes there as a jump would.
  code.mov(r11, qword[r11 + landing_word * 8]);
  load_index(return_table);
  code.mov(qword[rcx * 8], r11);
  code.lea(r11, ptr[r11 + return_part_bytes]);
  code.mov(qword[rcx * 8 + (jump_table - return_table)], r11);
  code.mov(rcx, r11);
  code.mov(r11, code.field(offsetof(control_block, position)));
  code.jmp(rcx);
}

void target_lookup::emit_jump(assembler& out) const {
  out.mark(stage::searching, 0);
  emit_index(out, jump_table);
  out.emit({0xff, 0x24, 0xcd, 0, 0, 0, 0});  // jmp [rcx * 8]
}

// The table serves as a stack for one `ret`, so the program's stack is only read. The tracer puts
// rsp right before the kernel uses it for a signal.
void target_lookup::emit_return(assembler& out, std::uint64_t pc) const {
  out.set(reg::r10, memory_.address(return_table) / 8);
  out.emit({0x66, 0x44, 0x8b, 0x14, 0x24});  // mov r10w, [rsp]
  out.emit({0x48, 0x89, 0xe1});              // mov rcx, rsp
  out.mark(stage::before, pc, rcx_spilled | rsp_in_rcx);
  out.emit({0x4a, 0x8d, 0x24, 0xd5, 0, 0, 0, 0});  // lea rsp, [r10 * 8]
  out.emit({0xc3});                                // ret
}

void target_lookup::emit_landing(assembler& out, std::uint64_t target,
                                 std::uint32_t target_number) const {
  emit_return_part(out);
  if (target <= INT32_MAX) {
    out.emit({0x49, 0x8d, 0x8a});  // lea rcx, [r10 + 1 - target]
    out.number<std::uint32_t>(1 - target);
  } else {
    out.set(reg::rcx, 1 - target);
    out.emit({0x4a, 0x8d, 0x0c, 0x11});  // lea rcx, [rcx + r10]
  }
  // The jump hides in the operand of a no-op, so that a match runs straight on.
  out.emit({unless_one, 3, 0x0f, 0x1f, 0x84});  // loop 1f; nop [(1: jmp search)]
  out.branch({0xe9}, search_);
  out.load(reg::rcx, offsetof(control_block, spilled));
  out.emit({0x41, 0xc7, 0x43, offsetof(raw_record, target)});  // mov dword [r11 + 4], number
  out.number(target_number);
}

void target_lookup::add_node(offset node, std::uint64_t target, offset landing) {
  std::uint64_t& head = words(search_table)[target % table_slots];
  set_landing(node, target, landing);
  words(node)[next_word] = head;
  store_word(head, memory_.address(node));
}

void target_lookup::set_landing(offset node, std::uint64_t target, offset landing) {
  store_word(words(node)[landing_word], memory_.address(landing));
  store_word(words(node)[key_word], 1 - target);
}

void target_lookup::clear_landing(offset node, std::uint64_t target) {
  store_word(words(node)[key_word], no_key);
  reset_recent(target);
}

}  // namespace bts::translate
