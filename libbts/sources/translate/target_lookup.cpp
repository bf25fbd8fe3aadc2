// SPDX-License-Identifier: MIT
#include "sources/translate/target_lookup.hpp"

#include <algorithm>

#include "sources/translate/routine.hpp"

namespace bts::translate {
namespace {

// A node is three words.
constexpr std::size_t key_word = 0;  // The target, negated.
constexpr std::size_t next_word = 1;
constexpr std::size_t landing_word = 2;

// A process that runs shared code starts with tables that it shares too, and pays for each page of
// them that it writes. Most such processes are short, so a thread first makes this many searches,
// which cost about as much as all of those pages.
constexpr std::int32_t searches_before_learning = 1 << 14;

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

// Clobbers rcx, and r11 until it is loaded again.
class search_writer : public routine {
 public:
  using routine::routine;

  void write(offset on_miss, offset shared_index) {
    const bool shares = shared_index != offset::none;
    Xbyak::Label found;
    if (shares) search_shared_cache(on_miss, shared_index, found);
    walk_chain(search_table, [&] { jump_to(on_miss); });
    L(found);
    mov(r11, qword[r11 + landing_word * 8]);
    go_to_landing(shares);
  }

 private:
  void load_index(offset table) {
    mov(rcx, address(table) / 8);
    mov(cx, r10w);
  }

  // Goes on with r11 the node for r10.
  template <typename Leave>
  void walk_chain(offset table, Leave leave_on_miss) {
    Xbyak::Label miss, next_node, test_node, match;
    load_index(table);
    mov(rcx, qword[rcx * 8]);
    jmp(test_node);
    L(miss);
    leave_on_miss();
    L(next_node);
    mov(rcx, qword[r11 + next_word * 8]);
    L(test_node);
    jrcxz(miss);
    mov(r11, rcx);
    mov(rcx, qword[rcx + key_word * 8]);
    lea(rcx, ptr[rcx + r10]);
    jrcxz(match);
    jmp(next_node);
    L(match);
  }

  // Leaves rcx 0 if the target is at least the bound. The top byte of the difference tells.
  void compare_target(std::size_t negated_bound) {
    mov(rcx, qword[r11 + negated_bound]);
    lea(rcx, ptr[rcx + r10]);
    bswap(rcx);
    movzx(ecx, cl);
  }

  // Falls through if the target is in no image that is bound.
  void search_shared_cache(offset on_miss, offset index, const Xbyak::Label& found) {
    using range = binding_tables::range;
    Xbyak::Label next_range, not_below, last_range, unbound;
    const auto restore_target = [&] {
      mov(r10, field(offsetof(control_block, subject)));
      mark(stage::searching);
    };
    mov(r11, address(binding_tables_start) + offsetof(binding_tables, ranges) - sizeof(range));
    L(next_range);
    lea(r11, ptr[r11 + sizeof(range)]);
    mov(rcx, qword[r11 + offsetof(range, negated_end)]);
    jrcxz(last_range);
    compare_target(offsetof(range, negated_start));
    jrcxz(not_below);
    jmp(next_range);
    L(last_range);
    jmp(unbound, T_NEAR);
    L(not_below);
    compare_target(offsetof(range, negated_end));
    jrcxz(next_range);

    mov(field(offsetof(control_block, subject)), r10);
    mark(stage::searching, target_in_subject);
    mov(rcx, qword[r11 + offsetof(range, negated_bias)]);
    lea(r10, ptr[r10 + rcx]);
    walk_chain(index, [&] {
      restore_target();
      jump_to(on_miss);
      mark(stage::searching, target_in_subject);
    });
    restore_target();
    jmp(found, T_NEAR);
    L(unbound);
  }

  // Both tables learn of the landing in r11, and the thread goes there as a jump would.
  void go_to_landing(bool learns_late) {
    Xbyak::Label learn, go;
    if (learns_late) {
      mov(ecx, field32(offsetof(control_block, searches)));
      lea(ecx, ptr[rcx - searches_before_learning]);
      jrcxz(learn);
      lea(ecx, ptr[rcx + searches_before_learning + 1]);
      mov(field32(offsetof(control_block, searches)), ecx);
      lea(r11, ptr[r11 + return_part_bytes]);
      jmp(go);
    }
    L(learn);
    load_index(return_table);
    mov(qword[rcx * 8], r11);
    lea(r11, ptr[r11 + return_part_bytes]);
    mov(qword[rcx * 8 + (jump_table - return_table)], r11);
    L(go);
    mov(rcx, r11);
    mov(r11, field(offsetof(control_block, position)));
    jmp(rcx);
  }
};

}  // namespace

void target_lookup::reset(assembler& out, offset on_miss, offset shared_index) {
  emit_return_part(out);
  search_ = out.here();
  search_writer(out).write(on_miss, shared_index);
}

void target_lookup::fill_tables(std::span<std::uint64_t, 2 * table_slots> tables,
                                cache_view memory) const {
  std::ranges::fill(tables.first(table_slots), memory.address(search_ - return_part_bytes));
  std::ranges::fill(tables.last(table_slots), memory.address(search_));
}

void target_lookup::emit_jump(assembler& out) const {
  out.mark(stage::searching, 0);
  emit_index(out, jump_table);
  out.emit({0xff, 0x24, 0xcd, 0, 0, 0, 0});  // jmp [rcx * 8]
}

// The table serves as a stack for one `ret`, so the program's stack is only read. The tracer puts
// rsp right before the kernel uses it for a signal.
void target_lookup::emit_return(assembler& out, std::uint64_t pc) const {
  out.set(reg::r10, out.address(return_table) / 8);
  out.emit({0x66, 0x44, 0x8b, 0x14, 0x24});  // mov r10w, [rsp]
  out.emit({0x48, 0x89, 0xe1});              // mov rcx, rsp
  out.mark(stage::before, pc, rcx_spilled | rsp_in_rcx);
  out.emit({0x4a, 0x8d, 0x24, 0xd5, 0, 0, 0, 0});  // lea rsp, [r10 * 8]
  out.emit({0xc3});                                // ret
}

void target_lookup::emit_landing(assembler& out, std::uint64_t target,
                                 std::uint32_t target_number) const {
  emit_return_part(out);
  if (const placement& image = out.placed(); image.slot != offset::none) {
    // Also where the address is fixed: changing the slot is how a process is kept out of an image.
    out.load_from(reg::rcx, image.slot + offsetof(binding_tables::slot, negated_start));
    out.emit({0x4a, 0x8d, 0x8c, 0x11});  // lea rcx, [rcx + r10 - (target - start)]
    out.number<std::uint32_t>(image.start - target);
  } else if (target <= INT32_MAX) {
    out.emit({0x49, 0x8d, 0x8a});  // lea rcx, [r10 - target]
    out.number<std::uint32_t>(-target);
  } else {
    out.set(reg::rcx, -target);
    out.emit({0x4a, 0x8d, 0x0c, 0x11});  // lea rcx, [rcx + r10]
  }
  out.emit({if_zero, 5});
  out.branch({0xe9}, search_);
  out.load(reg::rcx, offsetof(control_block, spilled));
  out.emit({0x41, 0xc7, 0x43, offsetof(raw_record, target)});  // mov dword [r11 + 4], number
  out.number(target_number);
}

void target_lookup::disarm(std::uint8_t* code, const instruction& decoded) {
  // A match then goes on to the jump that it would have skipped.
  if (decoded.zydis.mnemonic == ZYDIS_MNEMONIC_JRCXZ)
    __atomic_store_n(&code[1], 0, __ATOMIC_RELAXED);
}

void landing_index::clear() {
  std::fill_n(words(table_), table_slots, 0);
}

void landing_index::add_node(offset node, std::uint64_t target, offset landing) {
  std::uint64_t& head = words(table_)[target % table_slots];
  set_landing(node, target, landing);
  words(node)[next_word] = head;
  publish(head, memory_.address(node));
}

void landing_index::set_landing(offset node, std::uint64_t target, offset landing) {
  publish(words(node)[landing_word], memory_.address(landing));
  publish(words(node)[key_word], -target);
}

void landing_index::clear_landing(offset node) {
  publish(words(node)[key_word], no_key);
}

}  // namespace bts::translate
