// SPDX-License-Identifier: MIT
// What kind of fault a signal stands for and, for a branch that led nowhere, whose doing that was.
#include <algorithm>
#include <csignal>
#include <ranges>

#include "analysis/findings.hpp"
#include "x86/registers.hpp"

namespace bts {
namespace {

constexpr std::uint64_t smallest_page = 4096;
constexpr std::uint64_t stack_guard_reach = 64 << 10;
constexpr std::uint64_t largest_frame = 16 << 20;
// A stray return that is older than this many records is unlikely to be the cause.
constexpr std::uint64_t stray_return_reach = 10'000;

bool is_canonical(std::uint64_t address) {
  return address >> 47 == 0 || address >> 47 == 0x1ffff;
}

// A fault above the stack pointer is a buffer that was overrun, unless the pointer itself has left
// the stack: for unmapped memory, or for a thread's guard page.
bool overflows_stack(const signal_delivered& fault) {
  if (!fault.crash) return false;
  const std::uint64_t address = fault.fault_address;
  const std::uint64_t pointer = stack_pointer(fault.crash->regs);
  if (address < pointer) return pointer - address <= stack_guard_reach;
  if (fault.crash->stack.empty()) return address - pointer < largest_frame;
  // Our own reading of a stack can grow it beyond the program's limit, so that it is not empty.
  return address / smallest_page == pointer / smallest_page;
}

cause_kind kind_of_fault(const signal_delivered& fault) {
  if (fault.number == SIGILL) return cause_kind::illegal_instruction;
  if (fault.number == SIGFPE)
    return fault.code == FPE_INTDIV ? cause_kind::division_error : cause_kind::arithmetic_error;
  if (fault.code == SI_KERNEL) return cause_kind::protection_fault;
  if (fault.number == SIGBUS) return cause_kind::bus_error;
  if (overflows_stack(fault)) return cause_kind::stack_overflow;
  return fault.fault_address < smallest_page ? cause_kind::null_access : cause_kind::bad_access;
}

address_state state_of(std::uint64_t address, const signal_delivered& fault) {
  if (!is_canonical(address)) return address_state::non_canonical;
  if (fault.number != SIGSEGV) return address_state::unknown;
  return fault.code == SEGV_MAPERR ? address_state::unmapped : address_state::forbidden;
}

// The branch whose target could not be run. If it is a thunk's, the one that led to the thunk.
std::optional<resolved_branch> find_bad_branch(diagnosis::findings& found,
                                               const signal_delivered& fault, const place& pc) {
  resolver& code = *found.code;
  const thread_id thread = found.thread.id;
  const sequence_number now = found.steps.range().total;
  std::optional<resolved_branch> bad;
  // A target that is no address faults at the branch itself, which then leaves no record.
  if (const crash_state* crash = fault.crash.get();
      crash && crash->branch_target && !is_canonical(*crash->branch_target))
    bad = {now, &pc, &code.locate(thread, now, *crash->branch_target),
           code.kind_at(thread, now, fault.pc)};
  else if (pc.mapping)
    return std::nullopt;

  const history& records = found.steps.records();
  for (auto next = records.begin(); next != records.end() && (!bad || bad->from->is_thunk());
       ++next) {
    const record entry = *next;
    if (entry.as_schedule()) continue;
    if (!entry.is_branch() || (!bad && entry.to() != fault.pc)) break;
    const resolved_branch taken = code.resolve(thread, next.sequence(), *entry.as_branch());
    bad = {taken.sequence, taken.from, bad ? bad->to : taken.to,
           bad ? kind_through_thunk(taken) : taken.kind};
  }
  return bad;
}

// The event with which another thread unmapped the code, in that thread's own order.
std::optional<sequence_number> find_unmapping(const trace& source, thread_id thread,
                                              const code_unmapped& how) {
  for (const event& each : source.events(thread) | std::views::reverse) {
    const auto* unmapped = std::get_if<code_unmapped>(&each.what);
    if (unmapped && unmapped->start == how.start && unmapped->by_tid == how.by_tid)
      return each.sequence;
  }
  return std::nullopt;
}

clue find_unloader(diagnosis::findings& found, const unloaded_code& gone) {
  const trace& source = found.code->source();
  clue unloader{.role = clue_role::unloader};
  for (const thread_info& thread : source.threads()) {
    if (thread.tid != gone.how.by_tid) continue;
    const std::optional<sequence_number> when =
        thread.id == found.thread.id ? gone.sequence : find_unmapping(source, thread.id, gone.how);
    if (!when) continue;
    unloader = find_own_place(*found.code, clue_role::unloader,
                              recent_frames(*found.code, thread.id, *when));
    unloader.sequence = when;
  }
  unloader.tid = gone.how.by_tid;
  return unloader;
}

bool explain_unloaded(diagnosis::findings& found, std::uint64_t address) {
  const auto gone = found.code->find_unloaded(found.thread.id, found.steps.range().total, address);
  if (!gone) return false;
  found.kind = cause_kind::unloaded_code;
  found.add({.role = clue_role::unloaded_code, .at = gone->was, .sequence = gone->sequence});
  found.clues.push_back(find_unloader(found, *gone));
  return true;
}

void explain_bad_branch(diagnosis::findings& found, const resolved_branch& bad) {
  found.add({.role = clue_role::bad_branch,
             .at = bad.from,
             .target = bad.to,
             .kind = bad.kind,
             .sequence = bad.sequence});
  if (explain_unloaded(found, bad.to->address)) return;
  if (bad.kind != branch_kind::ret) {
    found.kind = bad.to->address == 0 ? cause_kind::null_call : cause_kind::bad_branch;
    return;
  }
  found.kind = cause_kind::bad_return;
  add_expected_caller(found, clue_role::expected_caller,
                      recent_frames(*found.code, found.thread.id, bad.sequence, bad.from));
}

}  // namespace

bool is_fault(const signal_delivered& signal) {
  return signal.code > 0 && (signal.number == SIGSEGV || signal.number == SIGBUS ||
                             signal.number == SIGILL || signal.number == SIGFPE);
}

void explain_fault(diagnosis::findings& found, const signal_delivered& fault) {
  const place& pc = found.code->locate(found.thread.id, found.steps.range().total, fault.pc);
  if (const std::optional<resolved_branch> bad = find_bad_branch(found, fault, pc)) {
    found.address = bad->to->address;
    explain_bad_branch(found, *bad);
  } else {
    found.kind = kind_of_fault(fault);
    if ((fault.number == SIGSEGV || fault.number == SIGBUS) && fault.code != SI_KERNEL)
      found.address = fault.fault_address;
    if (!pc.mapping) explain_unloaded(found, pc.address);
  }
  if (found.address) found.state_of_address = state_of(*found.address, fault);
}

void add_expected_caller(diagnosis::findings& found, clue_role role, frame_span stack) {
  // A function that was entered by a tail call returns for the one that was called.
  const auto returning = std::ranges::find_if(
      stack, [](const backtrace_frame& frame) { return frame.origin != frame_origin::tail_call; });
  clue caller{.role = role};
  if (stack.end() - returning >= 2 && returning->is_in_history) {
    caller.at = returning[1].at;
    caller.sequence = returning->since;
    caller.signal = returning->signal;
  }
  found.add(caller);
}

void explain_stray_return(diagnosis::findings& found) {
  const sequence_range range = found.steps.records().last(diagnosis_horizon).range();
  const stack_snapshot now = stack_after(*found.code, found.thread.id, range);
  if (!now.last_stray_return || found.frames.empty()) return;
  const auto& [taken, stack] = *now.last_stray_return;
  if (range.total - taken.sequence > stray_return_reach) return;

  const frame_list left_behind = frames_of(stack, *taken.from);
  if (taken.to->mapping) {
    found.add({.role = clue_role::stray_return,
               .at = taken.from,
               .target = taken.to,
               .sequence = taken.sequence});
    add_expected_caller(found, clue_role::stray_caller, left_behind);
  }
  // Whatever unwinding finds beyond the return's target is made of overwritten words.
  auto reached = std::ranges::find_if(found.frames, [&](const backtrace_frame& frame) {
    return frame.at == taken.to || (frame.entry == taken.to && frame.since == taken.sequence);
  });
  if (reached == found.frames.end()) return;
  reached->origin = frame_origin::inferred;
  found.frames.erase(reached + 1, found.frames.end());
  found.frames.insert(found.frames.end(), left_behind.begin(), left_behind.end());
  found.is_stack_complete = false;
}

}  // namespace bts
