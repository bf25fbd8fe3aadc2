// SPDX-License-Identifier: MIT
// A trace has no stack pointers, so frames are matched by return addresses, and where those fail,
// by what else is known of the target.
#include <algorithm>
#include <deque>
#include <unordered_map>

#include <bts/call_stack.hpp>
#include <bts/timeline.hpp>

#include "analysis/resolver_state.hpp"
#include "analysis/straight_line.hpp"
#include "analysis/thread_stack.hpp"

namespace bts {
namespace {

// An interpreter that dispatches by tail calls must not grow the stack without end.
constexpr std::size_t max_tail_calls = 8;
constexpr std::size_t max_suspended_stacks = 4096;

// For each stack that has any: the callers that returns revealed, innermost first.
using revealed_callers = std::unordered_map<std::uint64_t, std::vector<const place*>>;
using stack_search = thread_stack::depth (thread_stack::*)(const place&) const;

bool is_label(const place& where) {
  return where.function && where.function->origin == function_origin::label;
}

// Without the underscores that a C library puts before the names of its aliases.
std::string_view bare_name(const place& where) {
  const std::string_view name = where.function ? where.function->name : std::string_view();
  return name.substr(std::min(name.find_first_not_of('_'), name.size()));
}

// Such code leaves its frames behind on purpose. Only whole names count, since a program may well
// call a function of its own `parse_context`.
bool switches_contexts(const place& where) {
  constexpr std::string_view switchers[] = {
      "setcontext", "swapcontext", "start_context", "jump_fcontext",  "ontop_fcontext",
      "longjmp",    "siglongjmp",  "longjmp_chk",   "longjmp_cancel", "gogo"};
  const std::string_view name = bare_name(where);
  return name.starts_with("Unwind_") || std::ranges::count(switchers, name) > 0;
}

bool is_lazy_binder(const call_frame& frame) {
  const place& entry = *frame.entry;
  return frame.origin == frame_origin::tail_call && entry.module &&
         entry.module->name.starts_with("ld-") && entry.function &&
         (entry.is_stub() || !entry.function->has_name());
}

class stack_walker {
 public:
  // `known_callers` is what an earlier walk over the same records revealed.
  stack_walker(resolver& code, thread_id thread, call_observer* observer = nullptr,
               revealed_callers known_callers = {})
      : code_(code.internals()),
        thread_(thread),
        observer_(observer),
        callers_(std::move(known_callers)) {}

  void on_records(sequence_number first, std::span<const record> records) {
    now_ = first;
    for (const record& entry : records) {
      if (entry.is_branch())
        on_branch(code_.resolve(thread_, now_, {entry.from(), entry.to(), entry.kind()}));
      else if (loses_branches(entry) && entry.as_gap()->reason != gap_reason::restartable_sequence)
        leave_to(0, frame_end::lost);
      ++now_;
    }
  }

  void on_event(const event& happened) {
    const std::optional<flow_cut> cut = cut_by(happened);
    if (!cut) return;
    now_ = happened.sequence;
    const auto where = [&](std::uint64_t pc) { return &code_.locate(thread_, now_, pc); };
    if (std::holds_alternative<program_executed>(happened.what)) {
      leave_to(0, frame_end::lost);
      suspended_.clear();
      stray_.reset();
    }
    if (const auto pc = cut->end ? cut->end : cut->next_start; pc && stack_.frames.empty())
      begin_stack(*where(*pc));
    if (!cut->end || !cut->next_start) return;

    if (const auto* signal = std::get_if<signal_delivered>(&happened.what))
      enter({where(signal->handler), where(signal->pc), frame_origin::signal, signal->number});
    else if (std::holds_alternative<signal_returned>(happened.what))
      on_signal_return(*where(*cut->next_start));
    else
      go_on_at(*where(*cut->next_start), where(*cut->end));
  }

  void finish() { leave_to(0, frame_end::still_open); }
  revealed_callers take_callers() { return std::move(callers_); }
  stack_snapshot take_snapshot() { return {std::move(stack_.frames), std::move(stray_)}; }

 private:
  void on_branch(const resolved_branch& taken) {
    if (stack_.frames.empty()) begin_stack(*taken.from);
    if (observer_) observer_->on_branch(stack_.frames, taken);
    if (taken.kind == branch_kind::call || taken.kind == branch_kind::indirect_call)
      on_call(taken);
    else if (taken.kind == branch_kind::ret)
      on_return(taken);
    else if (taken.kind != branch_kind::unknown)
      on_jump(taken, taken.kind == branch_kind::indirect_jump);
  }

  void on_call(const resolved_branch& taken) {
    const std::uint8_t length = code_.shape(thread_, now_, *taken.from).length;
    const bool reads_own_address = taken.to->address == taken.from->address + length &&
                                   (!taken.to->is_function_entry() || is_label(*taken.to));
    if (!reads_own_address) enter({taken.to, taken.from, frame_origin::call}, length);
  }

  void on_jump(const resolved_branch& taken, bool is_indirect) {
    const place& target = *taken.to;
    const bool stays_in_module = taken.from->module == target.module;
    const function_info* function = whole_function(&target);
    if (stays_in_module && (function == whole_function(taken.from) || is_label(target))) return;

    if (is_indirect && schedules_goroutine(taken)) {
      leave_to(0, frame_end::suspended);
      return begin_stack(target);
    }
    if (is_indirect && unwind(&thread_stack::find_saved_context, target)) return;
    if (!function || target.is_function_entry()) {
      tail_call(taken);
    } else if (is_indirect && (!stays_in_module || switches_contexts(*taken.from))) {
      transfer(target);
    } else if (is_indirect) {
      // If nothing fits, it is a switch statement with a case in a cold part that has no name.
      if (!transfer_exactly(target) && !unwind(&thread_stack::find_function, target))
        tail_call(taken);
    } else if (const auto depth = stack_.find_function(target); depth > stack_.chain_base()) {
      leave_to(*depth, frame_end::returned);  // Back from a cold part that has no name.
    }
  }

  // All goroutines park at the same few addresses, and may go on in any thread, so nothing tells
  // which one is resumed. Each turn therefore begins a stack, whose callers its returns reveal. Go
  // also uses `gogo` to go on with the same goroutine, after growing its stack or recovering.
  [[nodiscard]] bool schedules_goroutine(const resolved_branch& taken) const {
    if (!taken.from->function || taken.from->function->name != "gogo") return false;
    const place* caller = stack_.frames[stack_.chain_base()].call_site;
    return !caller || bare_name(*caller) == "runtime.execute";
  }

  void tail_call(const resolved_branch& taken) {
    const place* site = taken.from;
    // A stub gives way to its target, or a later use of the lazy binder would look like a loop.
    if (const call_frame& top = stack_.frames.back();
        top.origin == frame_origin::tail_call && top.is_stub) {
      site = top.call_site;
      leave_to(stack_.frames.size() - 1, frame_end::returned);
    }
    const std::size_t first = stack_.chain_base() + 1;
    std::size_t kept = std::min(stack_.frames.size(), first + max_tail_calls - 1);
    for (std::size_t index = first; index < kept; ++index)
      if (stack_.frames[index].entry == taken.to) kept = index;
    leave_to(kept, frame_end::returned);
    call_frame frame{taken.to, site, frame_origin::tail_call};
    frame.is_stub = taken.from->is_stub() && is_lazy_binder(frame);
    enter(frame);
  }

  void on_return(const resolved_branch& taken) {
    const std::size_t base = stack_.chain_base();
    if (!stack_.returns_to(base, taken.to->address)) return on_unexpected_return(taken, base);
    const bool saves_context = known(*stack_.frames[base].entry).saves_context;
    leave_to(base, frame_end::returned);
    if (saves_context && stack_.find_saved_context(*taken.to) != base)
      stack_.contexts.push_back({taken.to->address, base});
  }

  [[gnu::noinline]] void on_unexpected_return(const resolved_branch& taken, std::size_t base) {
    const call_frame frame = stack_.frames[base];
    const place& target = *taken.to;
    // On i386, the lazy binder enters the function that it has found with a return.
    if (stack_.frames.back().is_stub && is_lazy_binder(stack_.frames.back()))
      return tail_call(taken);
    if (is_retpoline(frame, taken)) {
      leave_to(base, frame_end::returned);
      return stack_.find_plain_return(target) ? on_return(taken) : on_jump(taken, true);
    }
    if (!target.mapping) {
      note_stray_return(taken);
    } else if (frame.origin == frame_origin::signal) {
      leave_to(base, frame_end::returned);
      interrupted_.push_back(frame.call_site);
    } else if (resume(&thread_stack::find_plain_return, target)) {
    } else if (frame.origin == frame_origin::inferred) {
      reveal_caller(target);
    } else if (!transfer_exactly(target)) {
      const bool is_runtime = taken.from->module && taken.from->module->is_runtime;
      if (!is_runtime && !switches_contexts(*taken.from)) note_stray_return(taken);
      transfer_roughly(target);
    }
  }

  void note_stray_return(const resolved_branch& taken) {
    stray_ = {taken, stack_.frames};
    stray_stack_ = stack_.id;
  }

  // A thunk calls a label of its own, replaces the return address and returns.
  static bool is_retpoline(const call_frame& frame, const resolved_branch& taken) {
    const function_info* thunk = whole_function(taken.from);
    return frame.origin == frame_origin::call && thunk && !frame.entry->is_function_entry() &&
           whole_function(frame.entry) == thunk && whole_function(frame.call_site) == thunk;
  }

  void on_signal_return(const place& target) {
    const place* interrupted = nullptr;
    if (!interrupted_.empty()) {
      interrupted = interrupted_.back();
      interrupted_.pop_back();
    }
    // A handler may call sigreturn itself, without returning to the trampoline.
    for (std::size_t index = stack_.frames.size(); !interrupted && --index > stack_.floor;) {
      if (stack_.frames[index].origin != frame_origin::signal) continue;
      interrupted = stack_.frames[index].call_site;
      leave_to(index, frame_end::unwound);
    }
    if (!interrupted && stack_.chain_base() == stack_.floor)
      reveal_caller(target);
    else if (interrupted && interrupted != &target && target.is_function_entry())
      // The handler has made up a call, as Go's does to panic or to preempt a goroutine.
      enter({&target, interrupted, frame_origin::call}, thread_stack::made_up_call);
    else
      go_on_at(target, interrupted);
  }

  // The program counter was moved from `previous`.
  void go_on_at(const place& target, const place* previous) {
    if (whole_function(&target) != whole_function(previous)) transfer(target);
  }

  void transfer(const place& target) {
    if (!transfer_exactly(target)) transfer_roughly(target);
  }

  bool transfer_exactly(const place& target) {
    return unwind(&thread_stack::find_saved_context, target) ||
           unwind(&thread_stack::find_return_address, target) ||
           unwind(&thread_stack::find_landing_pad, target) ||
           resume(&thread_stack::find_saved_context, target) ||
           resume(&thread_stack::find_return_address, target);
  }

  void transfer_roughly(const place& target) {
    if (unwind(&thread_stack::find_function, target)) return;
    if (resume(&thread_stack::find_function, target)) return;
    suspend();
    begin_stack(target);
  }

  bool unwind(stack_search search, const place& target) {
    const thread_stack::depth depth = (stack_.*search)(target);
    if (depth) leave_to(*depth, frame_end::unwound);
    return depth.has_value();
  }

  // Stacks that look alike are taken in turn, as a scheduler would. A wrong choice shows at the
  // first return in which they differ, and the right one is resumed then.
  bool resume(stack_search search, const place& target) {
    for (auto other = suspended_.begin(); other != suspended_.end(); ++other) {
      const thread_stack::depth depth = (*other.*search)(target);
      if (!depth) continue;
      thread_stack resumed = std::move(*other);
      suspended_.erase(other);
      suspend();
      stack_ = std::move(resumed);
      if (stack_.id == stray_stack_) stray_.reset();
      for (std::size_t size = 1; observer_ && size <= stack_.frames.size(); ++size)
        observer_->on_enter(call_stack(stack_.frames).first(size), now_, true);
      leave_to(*depth, frame_end::returned);
      return true;
    }
    return false;
  }

  void suspend() {
    for (std::size_t size = stack_.frames.size(); observer_ && size > 0; --size)
      observer_->on_leave(call_stack(stack_.frames).first(size), now_, frame_end::suspended);
    if (suspended_.size() == max_suspended_stacks) suspended_.pop_front();
    suspended_.push_back(std::exchange(stack_, {}));
  }

  void begin_stack(const place& first) {
    stack_ = {.id = ++stacks_begun_};
    if (const auto found = callers_.find(stack_.id); found != callers_.end()) {
      stack_.floor = found->second.size();
      for (std::size_t count = stack_.floor; count > 0; --count)
        enter({found->second[count - 1], nullptr, frame_origin::inferred});
    }
    enter({&first, nullptr, frame_origin::inferred});
  }

  void reveal_caller(const place& target) {
    leave_to(stack_.floor, frame_end::returned);
    if (stack_.floor > 0) {
      --stack_.floor;
      return;
    }
    callers_[stack_.id].push_back(&target);
    enter({&target, nullptr, frame_origin::inferred});
  }

  void enter(call_frame frame, std::uint8_t call_length = 0) {
    frame.since = now_;
    frame.is_stub |= frame.entry->is_stub();
    stack_.frames.push_back(frame);
    stack_.call_lengths.push_back(call_length);
    if (observer_) observer_->on_enter(stack_.frames, now_, false);
  }

  void leave_to(std::size_t depth, frame_end why) {
    while (stack_.frames.size() > depth) {
      if (observer_) observer_->on_leave(stack_.frames, now_, why);
      stack_.frames.pop_back();
      stack_.call_lengths.pop_back();
    }
    while (!stack_.contexts.empty() && stack_.contexts.back().depth > depth)
      stack_.contexts.pop_back();
    if (why == frame_end::lost) interrupted_.clear();
  }

  resolver::implementation& code_;
  thread_id thread_;
  call_observer* observer_;
  revealed_callers callers_;
  sequence_number now_ = 0;
  thread_stack stack_;
  std::deque<thread_stack> suspended_;
  std::uint64_t stacks_begun_ = 0;
  std::vector<const place*> interrupted_;  // For handlers that have returned to their trampoline.
  std::optional<stray_return> stray_;
  std::uint64_t stray_stack_ = 0;  // If that stack is resumed, the return was a switch after all.
};

}  // namespace

call_observer::~call_observer() = default;

void walk_calls(resolver& code, thread_id thread, call_observer& observer) {
  walk_calls(code, thread, all_time, observer);
}

void walk_calls(resolver& code, thread_id thread, sequence_range range, call_observer& observer) {
  const timeline line = timeline(code.source(), thread).slice(range);
  stack_walker scout(code, thread);
  line.replay(scout);
  stack_walker walker(code, thread, &observer, scout.take_callers());
  line.replay(walker);
  walker.finish();
}

stack_snapshot stack_after(resolver& code, thread_id thread, sequence_range range) {
  stack_walker walker(code, thread);
  timeline(code.source(), thread).slice(range).replay(walker);
  return walker.take_snapshot();
}

}  // namespace bts
