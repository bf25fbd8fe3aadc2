// SPDX-License-Identifier: MIT
// All that a trace holds besides records. An entry is a type, a size and the fields listed here.
//
// To grow the format, add a type, or append a field to an entry or to a nested structure. A reader
// skips the types and fields that it does not know, and leaves the fields that a file lacks at
// their defaults. So never reorder or remove a field, and never change its default.
#pragma once

#include <concepts>
#include <cstdint>
#include <type_traits>

#include <bts/trace_file.hpp>

#include "records/thread_evidence.hpp"

namespace bts::file {

enum class entry_type : std::uint32_t {
  run = 1,
  thread = 2,
  jit_map = 3,
  // Objects that events share. Each starts with the number by which they refer to it.
  mapping = 4,
  copy = 5,
  // A thread's evidence starts with the thread. Processes are shared objects, as mappings are.
  evidence = 16,
  process = 17,
  // An event's type is this plus its index in event::what. It starts with its thread and sequence.
  first_event = 32,
};

// The index is stored, so event::what may only grow at its end.
template <std::size_t Index, typename Event>
inline constexpr bool event_is =
    std::same_as<std::variant_alternative_t<Index, decltype(event::what)>, Event>;
static_assert(event_is<0, thread_started> && event_is<1, thread_ended> &&
              event_is<2, signal_delivered> && event_is<3, signal_returned> &&
              event_is<4, pc_moved> && event_is<5, rseq_aborted> && event_is<6, program_executed> &&
              event_is<7, code_mapped> && event_is<8, code_unmapped> && event_is<9, code_saved>);

// It starts with the thread.
struct thread_entry {
  thread_info info;
  sequence_range written;  // Its records in the chunks before this entry.
};

// T, const or not: a writer passes one and a reader the other.
template <typename Given, typename... T>
concept any_of = (std::same_as<std::remove_const_t<Given>, T> || ...);

// `io` is called with plain fields. It also has:
//
//   choice(value, last)  an enumeration; a value beyond `last` reads as the first, "unknown"
//   nested(structure)    a length, then its fields; for a pointer, the length 0 stands for null
//   list(items)          a count, then each string or nested structure
//   shared(object)       the number of an object that has an entry of its own; 0 for null
//   if_present(holder)   a flag, then the fields with no length: for version 1's entries only
//   packed(items)        a length, then a coding of their own; see evidence_codec.hpp

void fields(auto& io, any_of<run_info> auto& run) {
  io.list(run.command);
  io.choice(run.source, source_kind::step);
  io(run.pid);
  io.choice(run.end, run_end::snapshot);
  io(run.wait_status);
  io.list(run.failures);
}

void fields(auto& io, any_of<thread_entry> auto& thread) {
  auto& info = thread.info;
  io(info.pid, info.tid, info.name);
  io.choice(info.source, source_kind::step);
  io(info.is_32_bit, info.ended, thread.written.oldest, thread.written.total);
}

void fields(auto& io, any_of<code_mapping> auto& code) {
  io(code.start, code.end, code.file_offset, code.image_offset, code.path, code.build_id,
     code.has_file, code.code_checksum);
}

void fields(auto& io, any_of<code_copy> auto& copy) {
  io(copy.address, copy.contents);
}

void fields(auto& io, any_of<std::uint64_t> auto& number) {
  io(number);
}

void fields(auto& io, any_of<registers> auto& r) {
  io(r.r15, r.r14, r.r13, r.r12, r.rbp, r.rbx, r.r11, r.r10, r.r9, r.r8, r.rax, r.rcx, r.rdx, r.rsi,
     r.rdi, r.orig_rax, r.rip, r.cs, r.eflags, r.rsp, r.ss, r.fs_base, r.gs_base, r.ds, r.es, r.fs,
     r.gs);
}

// This has no length, so it can't grow: what follows it belongs to signal_delivered.
void fields(auto& io, any_of<crash_state> auto& crash) {
  fields(io, crash.regs);
  io(crash.code, crash.stack);
  io.if_present(crash.branch_target);
}

void fields(auto& io, any_of<thread_started> auto& started) {
  io(started.pc, started.parent_tid);
}

void fields(auto& io, any_of<thread_ended> auto& ended) {
  io(ended.pc, ended.detached, ended.wait_status, ended.ended_process);
}

void fields(auto& io, any_of<signal_delivered> auto& signal) {
  io(signal.number, signal.code, signal.fault_address, signal.pc, signal.handler);
  io.if_present(signal.crash);
}

void fields(auto& io, any_of<signal_returned, pc_moved, rseq_aborted> auto& move) {
  io(move.from, move.to);
}

void fields(auto& io, any_of<program_executed> auto& executed) {
  io(executed.path, executed.pc, executed.is_32_bit);
}

void fields(auto& io, any_of<code_mapped> auto& mapped) {
  io.shared(mapped.mapping);
  io(mapped.uncertain_since);
}

void fields(auto& io, any_of<code_unmapped> auto& unmapped) {
  io(unmapped.start, unmapped.end, unmapped.uncertain_since, unmapped.by_tid);
}

void fields(auto& io, any_of<code_saved> auto& saved) {
  io.shared(saved.copy);
  io(saved.uncertain_since, saved.since_mapped);
}

void fields(auto& io, any_of<process_description> auto& process) {
  io(process.pid, process.parent_pid);
  io.shared(process.parent);
  io.list(process.command);
  io(process.command_is_cut);
}

void fields(auto& io, any_of<blocking_call> auto& call) {
  io(call.number);
  for (auto& argument : call.arguments) io(argument);
  for (auto& word : call.futex_words) io(word);
}

void fields(auto& io, any_of<saved_stack> auto& stack) {
  io.choice(stack.occasion, stack_occasion::exit);
  io(stack.sequence, stack.has_all_registers, stack.is_32_bit);
  io.nested(stack.regs);
  io.packed(stack.words);
  io.nested(stack.call);
  io(stack.inner_tid);
}

void fields(auto& io, any_of<handled_fault> auto& fault) {
  io(fault.thread, fault.sequence);
  io.nested(fault.signal);
  io.choice(fault.outcome, handler_outcome::abandoned);
  io(fault.returned_at, fault.returned_to, fault.earlier_times);
  io.nested(fault.stack);
}

void fields(auto& io, any_of<kept_fault> auto& kept) {
  io.nested(kept.fault);
  io.packed(kept.records);
}

void fields(auto& io, any_of<kept_announcement> auto& kept) {
  io.nested(kept.stack);
  io.packed(kept.records);
}

void fields(auto& io, any_of<failed_call> auto& call) {
  io(call.sequence, call.number, call.is_32_bit, call.error_number, call.times);
}

void fields(auto& io, any_of<output_piece> auto& piece) {
  io(piece.thread, piece.sequence, piece.order, piece.descriptor, piece.size, piece.text);
}

void fields(auto& io, any_of<fired_trigger> auto& fired) {
  io.choice(fired.kind, trigger_kind::request);
  io(fired.number, fired.thread, fired.sequence, fired.text, fired.address, fired.time_ns,
     fired.duration_ns, fired.held_ns, fired.limit_ns);
}

void fields(auto& io, any_of<thread_evidence> auto& evidence) {
  io.shared(evidence.process);
  io.nested(evidence.stack);
  io.list(evidence.faults);
  io.list(evidence.failed_calls);
  io.list(evidence.output);
  io.nested(evidence.announcement);
  io.nested(evidence.trigger);
}

}  // namespace bts::file
