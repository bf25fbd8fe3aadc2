// SPDX-License-Identifier: MIT
#include "sources/translate/syscall_gate.hpp"

#include <asm/prctl.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <cstring>
#include <tuple>

#include "sources/announcements.hpp"
#include "sources/translate/switch_placer.hpp"
#include "sources/translate/syscall_rules.hpp"
#include "sources/translate/timing_routine.hpp"

namespace bts::translate {
namespace {

// Where a field is, from gs.
#define BTS_CONTROL(name) offsetof(control_block, name)
#define BTS_FRAME(name) (offsetof(control_block, call) + offsetof(gate_frame, name))
#define BTS_JOURNAL(name) (offsetof(thread_slot, journal) + offsetof(syscall_journal, name))
#define BTS_TIMES(name) (offsetof(thread_slot, times) + offsetof(time_journal, name))

constexpr unsigned direction_flag_bit = 10;
constexpr unsigned overflow_flag_bit = 11;
// Carry, parity, adjust, zero and sign, which lahf and sahf move.
constexpr std::uint64_t low_arithmetic_flags = 0xd5;
constexpr std::uint64_t arithmetic_flags = low_arithmetic_flags | 1 << overflow_flag_bit;

class gate_writer : public timing_routine {
 public:
  gate_writer(assembler& out, const signal_gate& signals)
      : timing_routine(out), signals_(signals) {}

  // Returns where to make a call under the rules `pass` and `report`.
  std::pair<offset, offset> write() {
    save_registers();
    emit_switch_check(*this, call_side::before, stop_);
    look_up_rule();
    check_memory_calls();
    check_signal_calls();
    check_other_calls();
    const auto ways_in = make_call();
    follow_up_mask();
    follow_up_open();
    log_failure();
    log_output();
    go_on();
    return ways_in;
  }

 private:
  void move_saved(bool saves) {
    const std::pair<std::size_t, Xbyak::Reg64> saved[] = {
        {BTS_FRAME(rcx), rcx}, {BTS_FRAME(rdi), rdi}, {BTS_FRAME(rsi), rsi},
        {BTS_FRAME(rdx), rdx}, {BTS_FRAME(r8), r8},   {BTS_FRAME(r9), r9}};
    for (const auto& [position, name] : saved) {
      saves ? mov(field(position), name) : mov(name, field(position));
    }
  }

  // From ax, as `lahf; seto al` have left it.
  void restore_flags() {
    add(al, 0x7f);
    sahf();
  }

  // With the rule in ecx.
  void on_rule(syscall_rule rule, const Xbyak::Label& target) {
    cmp(ecx, static_cast<int>(rule));
    je(target, T_NEAR);
  }

  void save_registers() {
    mark(stage::at_gate);
    mov(field(BTS_FRAME(rax)), rax);
    move_saved(true);
    mark(stage::gate_saving_flags);
    lahf();
    seto(al);
    mov(field(BTS_FRAME(flags)), rax);
    mark(stage::gate_deciding);
  }

  // Leaves r10 pointing to the syscall_tables. The checks may clobber only rax, rcx, r10 and r11.
  void look_up_rule() {
    mov(eax, field32(BTS_FRAME(rax)));
    cmp(eax, syscall_tables::known_calls);
    jae(stop_, T_NEAR);
    cmp(field(BTS_FRAME(stops_all)), 0);
    jne(stop_, T_NEAR);
    mov(rcx, field(BTS_TIMES(steps)));
    cmp(rcx, field(BTS_TIMES(step_limit)));
    jae(stop_, T_NEAR);
    mov(r10, address(syscall_tables_start));
    movzx(ecx, byte[r10 + rax + offsetof(syscall_tables, rules)]);
    mov(field(BTS_FRAME(rule)), rcx);
    on_rule(syscall_rule::pass, call_);
    on_rule(syscall_rule::write, call_);
  }

  void report_if_executable() {
    Xbyak::Label is_data;
    test(dl, PROT_EXEC);
    jz(is_data);
    mov(field(BTS_FRAME(rule)), static_cast<int>(syscall_rule::report));
    L(is_data);
  }

  void check_memory_calls() {
    Xbyak::Label map, protect, remap, range, next_range, others;
    on_rule(syscall_rule::map, map);
    on_rule(syscall_rule::protect, protect);
    on_rule(syscall_rule::remap, remap);
    on_rule(syscall_rule::touch_range, range);
    jmp(others, T_NEAR);

    L(remap);
    test(field32(BTS_CONTROL(r10)), MREMAP_FIXED);
    jnz(stop_, T_NEAR);
    jmp(range);
    L(map);
    report_if_executable();
    test(rdi, rdi);  // With no address named, the kernel takes one that is free.
    jz(call_, T_NEAR);
    L(protect);
    report_if_executable();

    L(range);
    mov(r11, rdi);
    add(r11, rsi);  // Its end.
    jc(stop_, T_NEAR);
    imul(rax, qword[r10 + offsetof(syscall_tables, range_count)], sizeof(address_range));
    L(next_range);
    sub(rax, sizeof(address_range));
    jb(call_, T_NEAR);
    cmp(rdi, qword[r10 + rax + offsetof(syscall_tables, ranges) + offsetof(address_range, end)]);
    jae(next_range);
    cmp(r11, qword[r10 + rax + offsetof(syscall_tables, ranges) + offsetof(address_range, start)]);
    jbe(next_range);
    jmp(stop_, T_NEAR);
    L(others);
  }

  void check_signal_calls() {
    Xbyak::Label action, mask, fourth, fifth, uses_mask, has_new_set, leave_handler, others;
    on_rule(syscall_rule::set_mask, mask);
    on_rule(syscall_rule::set_action, action);
    on_rule(syscall_rule::use_mask, uses_mask);
    on_rule(syscall_rule::use_mask_in_fourth, fourth);
    on_rule(syscall_rule::use_mask_in_fifth, fifth);
    on_rule(syscall_rule::leave_handler, leave_handler);
    jmp(others, T_NEAR);

    L(leave_handler);
    jump_to(signals_.leave_handler);

    L(action);
    cmp(field(BTS_CONTROL(signals) + offsetof(signal_notes, takes_detour)), 0);
    jne(stop_, T_NEAR);
    for (const int number : {SIGTRAP, SIGSEGV}) {
      cmp(edi, number);
      je(stop_, T_NEAR);
    }
    jmp(call_, T_NEAR);

    L(fourth);
    cmp(field(BTS_CONTROL(r10)), 0);
    je(call_, T_NEAR);
    jmp(uses_mask);
    L(fifth);
    test(r8, r8);
    jz(call_, T_NEAR);
    L(uses_mask);
    cmp(field(BTS_FRAME(hidden_signals)), 0);
    je(call_, T_NEAR);
    jmp(stop_, T_NEAR);

    // sigprocmask(how, set, old, size) gets a copy of the set that lacks the tracer's signals.
    L(mask);
    cmp(field(BTS_CONTROL(r10)), sizeof(signal_set));
    jne(stop_, T_NEAR);
    mov(rcx, field(BTS_FRAME(hidden_signals)));
    test(rsi, rsi);
    jz(has_new_set, T_NEAR);
    mov(r11, qword[rsi]);
    mov(rax, r11);
    and_(eax, tracer_signals);
    xor_(r11, rax);
    mov(field(BTS_FRAME(mask_argument)), r11);
    mov(field(BTS_FRAME(touched_mask)), 1);
    mov(rsi, field(BTS_CONTROL(own_address)));
    add(rsi, BTS_FRAME(mask_argument));
    or_(rcx, rax);
    cmp(edi, SIG_BLOCK);
    je(has_new_set);
    xor_(rcx, rax);
    cmp(edi, SIG_UNBLOCK);
    je(has_new_set);
    mov(rcx, rax);
    cmp(edi, SIG_SETMASK);
    jne(stop_, T_NEAR);
    L(has_new_set);
    mov(field(BTS_FRAME(next_hidden_signals)), rcx);
    jmp(call_, T_NEAR);
    L(others);
  }

  void check_other_calls() {
    Xbyak::Label open, open_at, limit, limit_of, trace, base;
    on_rule(syscall_rule::report, call_);
    on_rule(syscall_rule::set_base, base);
    on_rule(syscall_rule::open_at, open_at);
    on_rule(syscall_rule::open, open);
    on_rule(syscall_rule::open_any, call_);
    on_rule(syscall_rule::set_limit, limit);
    on_rule(syscall_rule::set_limit_of, limit_of);
    on_rule(syscall_rule::trace, trace);
    L(stop_);
    mark(stage::filtered);
    hlt();
    mark(stage::gate_deciding);

    for (const auto& [label, flags] : {std::pair(&open, esi), std::pair(&open_at, edx)}) {
      L(*label);
      test(flags, O_ACCMODE);
      jnz(call_, T_NEAR);
      jmp(pass_, T_NEAR);
    }
    L(base);
    cmp(edi, ARCH_SET_FS);
    je(report_, T_NEAR);
    jmp(stop_, T_NEAR);
    L(trace);
    for (const int request : {PTRACE_TRACEME, PTRACE_ATTACH, PTRACE_SEIZE}) {
      cmp(edi, request);
      je(stop_, T_NEAR);
    }
    jmp(pass_, T_NEAR);
    L(limit);
    cmp(edi, RLIMIT_AS);
    je(stop_, T_NEAR);
    jmp(pass_, T_NEAR);
    L(limit_of);
    test(rdx, rdx);
    jz(pass_, T_NEAR);
    cmp(esi, RLIMIT_AS);
    je(stop_, T_NEAR);
  }

  // The kernel sees the program's flags and stack pointer, and leaves those flags in r11.
  std::pair<offset, offset> make_call() {
    const offset pass = here();
    L(pass_);
    mov(field(BTS_FRAME(rule)), static_cast<int>(syscall_rule::pass));
    L(call_);
    time_start();
    mov(rax, field(BTS_FRAME(flags)));
    restore_flags();
    mov(rax, field(BTS_FRAME(rax)));
    mov(r10, field(BTS_CONTROL(r10)));
    syscall();
    mark(stage::gate_returned, r11_live);
    mov(field(BTS_FRAME(result)), rax);
    mov(field(BTS_CONTROL(r11)), r11);
    mark(stage::gate_following_up);
    time_end();
    emit_switch_check(*this, call_side::after, leave_to_tracer_);
    mov(rax, field(BTS_FRAME(result)));
    mov(r11, field(BTS_CONTROL(r11)));
    mov(ecx, field32(BTS_FRAME(rule)));
    on_rule(syscall_rule::set_mask, mask_set_);
    on_rule(syscall_rule::report, leave_to_tracer_);
    cmp(rax, -4095);
    jae(failed_, T_NEAR);
    on_rule(syscall_rule::pass, done_);
    on_rule(syscall_rule::write, written_);
    on_rule(syscall_rule::open, opened_);
    on_rule(syscall_rule::open_at, opened_);
    on_rule(syscall_rule::open_any, opened_);
    jmp(done_, T_NEAR);
    L(leave_to_tracer_);
    hlt();

    mark(stage::gate_deciding);
    const offset report = here();
    L(report_);
    mov(field(BTS_FRAME(rule)), static_cast<int>(syscall_rule::report));
    jmp(call_, T_NEAR);
    mark(stage::gate_following_up);
    return {pass, report};
  }

  // Ends a follow-up, whose last store has just been emitted.
  void finish() {
    mark(stage::gate_done);
    jmp(done_, T_NEAR);
    mark(stage::gate_following_up);
  }

  void follow_up_mask() {
    Xbyak::Label has_old_set;
    L(mask_set_);
    test(rax, rax);
    jnz(leave_to_tracer_, T_NEAR);
    test(rdx, rdx);
    jz(has_old_set);
    mov(rax, field(BTS_FRAME(hidden_signals)));
    or_(qword[rdx], rax);
    L(has_old_set);
    mov(rax, field(BTS_FRAME(next_hidden_signals)));
    mov(field(BTS_FRAME(hidden_signals)), rax);
    finish();
  }

  // Files under /proc, of which one is the process's memory, are empty and have blocks of 1 KiB.
  void follow_up_open() {
    constexpr std::size_t file = BTS_FRAME(opened_file);
    Xbyak::Label is_not_proc, next_inode;
    L(opened_);
    mov(edi, eax);
    mov(rsi, field(BTS_CONTROL(own_address)));
    add(rsi, file);
    mov(eax, SYS_fstat);
    syscall();
    test(rax, rax);
    jnz(leave_to_tracer_, T_NEAR);
    cmp(field(file + offsetof(struct stat, st_size)), 0);
    jne(is_not_proc);
    cmp(field(file + offsetof(struct stat, st_blksize)), 1024);
    je(leave_to_tracer_, T_NEAR);
    L(is_not_proc);
    mov(r10, address(syscall_tables_start));
    mov(rax, qword[r10 + offsetof(syscall_tables, inode_count)]);
    cmp(rax, syscall_tables::most_entries);
    ja(leave_to_tracer_, T_NEAR);
    mov(rcx, field(file + offsetof(struct stat, st_ino)));
    L(next_inode);
    sub(rax, 1);
    jb(done_, T_NEAR);
    cmp(rcx, qword[r10 + rax * 8 + offsetof(syscall_tables, inodes)]);
    jne(next_inode);
    jmp(leave_to_tracer_, T_NEAR);
  }

  // With the entry's output_start in r10.
  template <typename Ring>
  void add_entry(std::size_t ring) {
    const std::size_t entries = ring + offsetof(Ring, entries);
    mov(rax, field(ring + offsetof(Ring, count)));
    mov(ecx, eax);
    and_(ecx, Ring::size - 1);
    imul(ecx, ecx, sizeof(raw_syscall));
    mov(rdx, field(BTS_CONTROL(position)));
    mov(field(rcx + entries + offsetof(raw_syscall, position)), rdx);
    mov(edx, field32(BTS_FRAME(rax)));
    mov(field32(rcx + entries + offsetof(raw_syscall, number)), edx);
    mov(edx, field32(BTS_FRAME(rdi)));
    mov(field32(rcx + entries + offsetof(raw_syscall, descriptor)), edx);
    mov(rdx, field(BTS_FRAME(result)));
    mov(field(rcx + entries + offsetof(raw_syscall, result)), rdx);
    mov(field(rcx + entries + offsetof(raw_syscall, output_start)), r10);
    inc(rax);
    mov(field(ring + offsetof(Ring, count)), rax);
    finish();
  }

  void log_failure() {
    L(failed_);
    add_entry<decltype(syscall_journal::failures)>(BTS_JOURNAL(failures));
  }

  // Copies the last rdx of the rax bytes that were written, from the iovecs at r8 to rdi.
  void log_output() {
    constexpr std::uint32_t ring_bytes = sizeof(syscall_journal::output);
    Xbyak::Label fits, next_piece;
    L(written_);
    lea(ecx, ptr[rdi - STDOUT_FILENO]);
    cmp(ecx, STDERR_FILENO - STDOUT_FILENO);
    ja(done_, T_NEAR);
    test(rax, rax);
    jz(done_, T_NEAR);
    cmp(field(BTS_FRAME(keeps_output)), 0);
    je(done_, T_NEAR);
    bt(r11d, direction_flag_bit);
    jc(leave_to_tracer_, T_NEAR);

    mov(edx, most_output_bytes);
    cmp(rax, rdx);
    cmovb(rdx, rax);
    mov(r9, rax);
    sub(r9, rdx);  // How much to skip.
    mov(r10, field(BTS_JOURNAL(output_end)));
    mov(edi, r10d);
    and_(edi, ring_bytes - 1);
    lea(eax, ptr[rdi + rdx]);
    cmp(eax, ring_bytes);
    jbe(fits);
    sub(r10, rdi);
    add(r10, ring_bytes);
    xor_(edi, edi);
    L(fits);
    lea(rax, ptr[r10 + rdx]);
    mov(field(BTS_JOURNAL(output_end)), rax);
    mov(r8, field(BTS_CONTROL(own_address)));
    lea(rdi, ptr[r8 + rdi + BTS_JOURNAL(output)]);
    add(r8, BTS_FRAME(rsi));
    cmp(field32(BTS_FRAME(rax)), SYS_write);
    cmovne(r8, rsi);

    L(next_piece);
    mov(rsi, qword[r8]);
    mov(rcx, qword[r8 + 8]);
    add(r8, 16);
    mov(rax, r9);
    cmp(rcx, rax);
    cmovb(rax, rcx);  // What to skip of this piece.
    sub(r9, rax);
    add(rsi, rax);
    sub(rcx, rax);
    cmp(rdx, rcx);
    cmovb(rcx, rdx);
    sub(rdx, rcx);
    rep();
    movsb();
    jnz(next_piece);
    stop_at_announcement();
    add_entry<decltype(syscall_journal::writes)>(BTS_JOURNAL(writes));
  }

  // With the start of the copied output in r10. Only the ends of each announcement are compared.
  void stop_at_announcement() {
    mov(ecx, r10d);
    and_(ecx, sizeof(syscall_journal::output) - 1);
    for (const std::string_view words : announcements) {
      Xbyak::Label other;
      cmp(field(BTS_FRAME(result)), static_cast<std::uint32_t>(words.size()));
      jb(other);
      for (const std::size_t start : {std::size_t{0}, words.size() - sizeof(std::uint32_t)}) {
        std::uint32_t part = 0;
        std::memcpy(&part, &words[start], sizeof part);
        cmp(field32(rcx + BTS_JOURNAL(output) + start), part);
        jne(other);
      }
      jmp(leave_to_tracer_, T_NEAR);
      L(other);
    }
  }

  void go_on() {
    L(done_);
    mark(stage::gate_done);
    mov(ecx, field32(BTS_CONTROL(r11)));
    mov(ah, cl);
    bt(ecx, overflow_flag_bit);
    setc(al);
    restore_flags();
    move_saved(false);
    mov(rax, field(BTS_FRAME(result)));
    mov(rcx, field(BTS_FRAME(pc)));
    lea(rcx, ptr[rcx + system_call_code.size()]);
    mov(r11, field(BTS_CONTROL(position)));
    jmp(field(BTS_FRAME(resume)));
  }

  const signal_gate& signals_;
  Xbyak::Label stop_, pass_, report_, call_, leave_to_tracer_, done_;
  Xbyak::Label mask_set_, opened_, failed_, written_;
};

}  // namespace

void syscall_gate::reset(assembler& out) {
  signals_.reset(out);
  entry_ = out.here();
  std::tie(pass_, report_) = gate_writer(out, signals_).write();
}

//         mov r10, pc
//         mov gs:[call.pc], r10
//         lea r10, [rip + 1f]
//         mov gs:[call.resume], r10
//         jmp gate
//     1:
void syscall_gate::emit_call(assembler& out, std::uint64_t pc) const {
  out.mark(stage::before, pc);
  out.set_address(reg::r10, pc);
  out.store(BTS_FRAME(pc), reg::r10);
  const offset resume = out.branch({0x4c, 0x8d, 0x15});
  out.store(BTS_FRAME(resume), reg::r10);
  out.branch({0xe9}, entry_);
  out.point_here(resume);
  out.mark(stage::before, pc + system_call_code.size());
}

#undef BTS_CONTROL
#undef BTS_FRAME
#undef BTS_JOURNAL
#undef BTS_TIMES

void recover_from_gate(registers& regs, stage state, const control_block& control) {
  const gate_frame& frame = control.call;
  regs.rip = frame.pc;
  if (state == stage::at_gate) return;
  std::tie(regs.rcx, regs.rdi, regs.rsi, regs.rdx, regs.r8, regs.r9) =
      std::tie(frame.rcx, frame.rdi, frame.rsi, frame.rdx, frame.r8, frame.r9);
  const auto set_flags = [&](std::uint64_t flags) {
    regs.eflags = (regs.eflags & ~arithmetic_flags) | (flags & arithmetic_flags);
  };
  if (state < stage::gate_returned) {
    regs.rax = frame.rax;
    if (state == stage::gate_saving_flags) return;
    set_flags((frame.flags >> 8 & low_arithmetic_flags) | (frame.flags & 1) << overflow_flag_bit);
    return;
  }
  regs.rcx = regs.rip += system_call_code.size();
  if (state == stage::gate_returned) return;
  regs.rax = frame.result;
  set_flags(control.r11);
  // It may be on its way out of the gate's own fstat.
  if (came_by_system_call(regs)) regs.orig_rax = frame.rax;
}

void follow_up_call(traced_thread& thread, thread_buffer& buffer) {
  const registers& regs = thread.task.regs();
  if (will_restart(regs) || failed_by_being_woken(regs)) return;
  gate_frame& frame = buffer.control().call;
  system_call call = call_about_to_run(regs);
  call.number = static_cast<int>(frame.rax);
  const long value = syscall_result(regs, false);

  // The mask changes even if the old one can't be stored.
  if (call.number == SYS_rt_sigprocmask && (value == 0 || value == -EFAULT)) {
    const process_memory& memory = thread.space->memory;
    const std::uint64_t old_set = value == 0 ? call.arguments[2] : 0;
    if (const auto old = memory.read_value<signal_set>(old_set); old && old_set != 0) {
      (void)memory.write_value(old_set, *old | (frame.hidden_signals & tracer_signals));
    }
    frame.hidden_signals = frame.next_hidden_signals;
  }
  if (value >= 0 && may_open_for_writing(call)) {
    thread.space->code.note_descriptor(thread.task.tid(), static_cast<int>(value));
  }
  if (is_reported(call)) thread.note_unfollowed_call(call, value);
  thread.note_if_noteworthy(call, value, buffer.sequence_at(buffer.control().position));
}

}  // namespace bts::translate
