// SPDX-License-Identifier: MIT
#include "sources/translate/tripwire_emitter.hpp"

#include <cstddef>
#include <utility>

#include "sources/translate/routine.hpp"

namespace bts::translate {
namespace {

constexpr std::size_t in_gate_frame(std::size_t member) {
  return offsetof(control_block, call) + member;
}

// Throughout, rsi is a call's key and rdi points into the call_table.
class tripwire_writer : public routine {
 public:
  tripwire_writer(assembler& out, const inline_tripwire& wire) : routine(out), wire_(wire) {}

  void write() {
    save_registers();
    if (wire_.roles & (tripwire::ends_call | tripwire::precedes_call)) end_call();
    if (wire_.roles & tripwire::starts_call) start_call();
    jmp(done_);
    L(call_tracer_);
    hlt();
    L(done_);
    restore_registers();
  }

 private:
  void move_saved(bool saves) {
    const std::pair<std::size_t, Xbyak::Reg64> saved[] = {
        {offsetof(gate_frame, rax), rax}, {offsetof(gate_frame, rcx), rcx},
        {offsetof(gate_frame, rdi), rdi}, {offsetof(gate_frame, rsi), rsi},
        {offsetof(gate_frame, rdx), rdx}, {offsetof(gate_frame, r8), r8},
        {offsetof(gate_frame, r9), r9}};
    for (const auto& [member, name] : saved) {
      saves ? mov(field(in_gate_frame(member)), name) : mov(name, field(in_gate_frame(member)));
    }
  }

  void save_registers() {
    mov(r10, wire_.address);
    mov(field(in_gate_frame(offsetof(gate_frame, pc))), r10);
    move_saved(true);
    mark(stage::gate_saving_flags);
    lahf();
    seto(al);
    mov(field(in_gate_frame(offsetof(gate_frame, flags))), rax);
    mark(stage::gate_deciding);
  }

  void restore_registers() {
    mov(rax, field(in_gate_frame(offsetof(gate_frame, flags))));
    add(al, 0x7f);
    sahf();
    move_saved(false);
  }

  // For the call whose return address lies this far from the stack pointer. Clobbers rax.
  void load_key(std::int32_t distance) {
    lea(rsi, ptr[rsp + distance]);
    if (!wire_.is_go) return;
    mov(rax, qword[r14 + call_table::stack_top_in_goroutine]);
    sub(rax, rsi);
    rol(rax, call_table::depth_rotation);
    xor_(rax, r14);
    mov(rsi, rax);
  }

  // Points rdi to the item that `value` hashes to, in an array of the table. Clobbers rax.
  void hash(const Xbyak::Reg64& value, unsigned bits, std::size_t array, int item_bytes) {
    mov(rax, call_table::hash_factor);
    imul(rax, value);
    shr(rax, static_cast<int>(64 - bits));
    imul(eax, eax, item_bytes);
    mov(rdi, wire_.table_address + array);
    add(rdi, rax);
  }

  // Runs `test` for each of `count` items from rdi on. Clobbers rcx.
  template <typename Test>
  void search(std::size_t count, std::uint32_t item_bytes, Test test) {
    Xbyak::Label next;
    mov(ecx, count);
    L(next);
    test();
    add(rdi, item_bytes);
    dec(ecx);
    jnz(next);
  }

  // Leaves rdi at the end of the bucket if it does not go to `found`.
  void find_key(const Xbyak::Label& found) {
    hash(rsi, call_table::bucket_bits, offsetof(call_table, buckets), bucket_bytes);
    search(call_table::bucket_size, sizeof(timed_call), [&] {
      cmp(qword[rdi + offsetof(timed_call, key)], rsi);
      je(found);
    });
  }

  // Into rax. Clobbers rdx.
  void read_cycles() {
    rdtsc();
    shl(rdx, 32);
    or_(rax, rdx);
  }

  void end_call() {
    Xbyak::Label found, release, over;
    load_key(-8);
    find_key(found);
    jmp(over);
    L(found);
    if (wire_.roles & tripwire::ends_call) {
      cmp(qword[rdi + offsetof(timed_call, return_address)], r10);
      jne(release);
      read_cycles();
      mov(qword[rdi + offsetof(timed_call, end)], rax);
      sub(rax, qword[rdi + offsetof(timed_call, start)]);
      mov(rdx, wire_.limit_cycles);
      cmp(rax, rdx);
      jg(call_tracer_, T_NEAR);
    }
    L(release);
    mov(qword[rdi + offsetof(timed_call, return_address)], 0);
    mov(qword[rdi + offsetof(timed_call, key)], 0);
    L(over);
  }

  // With the return address in r9, and its entry among the sites in r8.
  void start_call() {
    Xbyak::Label is_known, found, fill;
    mov(r9, qword[rsp]);
    hash(r9, call_table::site_bits, offsetof(call_table, sites), sizeof(std::uint64_t));
    search(call_table::site_tries, sizeof(std::uint64_t), [&] {
      mov(r8, qword[rdi]);
      mov(rax, r8);
      shr(rax, 1);
      cmp(rax, r9);
      je(is_known);
    });
    jmp(call_tracer_, T_NEAR);

    L(is_known);
    load_key(0);
    find_key(found);
    sub(rdi, bucket_bytes);
    search(call_table::bucket_size, sizeof(timed_call), [&] {
      xor_(eax, eax);
      lock();
      cmpxchg(qword[rdi + offsetof(timed_call, key)], rsi);
      je(fill);
    });
    mov(rdi, wire_.table_address + offsetof(call_table, patience));
    dec(qword[rdi]);
    js(call_tracer_);
    jmp(done_);

    L(found);
    cmp(qword[rdi + offsetof(timed_call, return_address)], r9);
    jne(fill);
    test(r8b, 1);
    jnz(done_);
    L(fill);
    mov(qword[rdi + offsetof(timed_call, return_address)], 0);
    mov(qword[rdi + offsetof(timed_call, function)], r10);
    mov(qword[rdi + offsetof(timed_call, end)], 0);
    read_cycles();
    mov(qword[rdi + offsetof(timed_call, start)], rax);
    mov(qword[rdi + offsetof(timed_call, return_address)], r9);
  }

  static constexpr int bucket_bytes = call_table::bucket_size * sizeof(timed_call);

  const inline_tripwire& wire_;
  Xbyak::Label call_tracer_, done_;
};

}  // namespace

void emit_tripwire(assembler& out, const inline_tripwire& wire) {
  out.mark(stage::before, wire.address);
  tripwire_writer(out, wire).write();
  out.mark(stage::before, wire.address);
}

}  // namespace bts::translate
