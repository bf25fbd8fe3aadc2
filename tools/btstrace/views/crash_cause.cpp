// SPDX-License-Identifier: MIT
#include "views/crash_cause.hpp"

#include <algorithm>
#include <csignal>

#include <fmt/core.h>

#include <bts/escape.hpp>

#include "views/find_newest.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

constexpr std::uint64_t page_size = 4096;
constexpr std::uint64_t stack_guard_reach = 64 << 10;
constexpr std::uint64_t largest_frame = 16 << 20;
// A stray return that is older than this many records is unlikely to be the cause.
constexpr std::uint64_t stray_return_reach = 10'000;

bool is_canonical(std::uint64_t address) {
  return address >> 47 == 0 || address >> 47 == 0x1ffff;
}

// Above the stack pointer, it is a buffer that was overrun, unless the pointer itself has left the
// stack: for unmapped memory, or for a thread's guard page.
bool overflows_stack(const signal_delivered& fault) {
  if (!fault.crash) return false;
  const std::uint64_t address = fault.fault_address;
  const std::uint64_t pointer = fault.crash->regs.rsp;
  if (address < pointer) return pointer - address <= stack_guard_reach;
  if (fault.crash->stack.empty()) return address - pointer < largest_frame;
  return fault.code == SEGV_ACCERR && address / page_size == pointer / page_size;
}

std::string_view verb_of(branch_kind kind) {
  if (kind == branch_kind::call || kind == branch_kind::indirect_call) return "called";
  return kind == branch_kind::ret ? "returned to" : "jumped to";
}

// The innermost frame that the program's own code entered.
const call_frame* innermost_own_call(call_stack stack) {
  return find_newest(stack, [](const call_frame& frame) {
    return frame.call_site && !frame.call_site->is_runtime();
  });
}

std::string callee_text(const call_frame& frame) {
  const std::string name = function_text(*frame.entry);
  return name.substr(0, name.rfind("@plt"));
}

// The outermost call of a function by its name, which serves in static programs too.
const call_frame* find_call(call_stack stack, std::string_view callee) {
  const auto found = std::ranges::find_if(stack, [&](const call_frame& frame) {
    return frame.call_site &&
           (callee_text(frame) == callee || callee_text(frame) == std::string(callee) + "_local");
  });
  return found == stack.end() ? nullptr : &*found;
}

// The outermost one: the runtime throws again to find out what it is terminating for.
const call_frame* find_throw(call_stack stack) {
  const call_frame* first = nullptr;
  for (const std::string_view name : {"__cxa_throw", "__cxa_rethrow", "_Unwind_Resume"})
    if (const call_frame* call = find_call(stack, name); call && (!first || call < first))
      first = call;
  return first;
}

// The frame that the innermost one would return from.
const call_frame* returning_frame(call_stack stack) {
  return find_newest(
      stack, [](const call_frame& frame) { return frame.origin != frame_origin::tail_call; });
}

class signal_explainer {
 public:
  signal_explainer(resolver& code, const thread_info& thread, const event& happened,
                   const stack_snapshot& stack)
      : code_(code),
        thread_(thread),
        now_(happened.sequence),
        signal_(std::get<signal_delivered>(happened.what)),
        pc_(code.locate(thread.id, now_, signal_.pc)),
        stack_(stack) {}

  crash_cause explain() {
    const std::optional<resolved_branch> wild = is_fault(signal_) ? wild_branch() : std::nullopt;
    if (wild)
      explain_branch(*wild);
    else if (is_fault(signal_))
      explain_fault();
    else
      explain_sent_signal();
    if (!wild || wild->kind != branch_kind::ret) mention_stray_return();
    return std::move(cause_);
  }

 private:
  // The branch whose target could not be run.
  std::optional<resolved_branch> wild_branch() {
    // A target that is no address faults at the branch itself, which then leaves no record.
    if (const auto* crash = signal_.crash.get();
        crash && crash->branch_target && !is_canonical(*crash->branch_target))
      return resolved_branch{now_, &pc_, &code_.locate(thread_.id, now_, *crash->branch_target),
                             code_.kind_at(thread_.id, now_, signal_.pc)};
    if (pc_.mapping) return std::nullopt;
    const history before = code_.source().records(thread_.id).slice({0, now_});
    const auto last = std::find_if(before.begin(), before.end(),
                                   [](const record& entry) { return !entry.as_schedule(); });
    if (last == before.end() || !(*last).is_branch() || (*last).to() != signal_.pc)
      return std::nullopt;
    return code_.resolve(thread_.id, last.sequence(), *(*last).as_branch());
  }

  [[nodiscard]] std::string bad_target_text(std::uint64_t address) const {
    if (address == 0) return "NULL";
    if (!is_canonical(address)) return "non-canonical " + address_text(address);
    const bool is_mapped = signal_.number == SIGSEGV && signal_.code == SEGV_ACCERR;
    return (is_mapped ? "non-executable " : "unmapped ") + address_text(address);
  }

  void explain_branch(const resolved_branch& wild) {
    const std::uint64_t target = wild.to->address;
    cause_.headline = fmt::format("{} {}", verb_of(wild.kind), bad_target_text(target));
    if (mention_unloaded(target)) return;
    if (wild.kind == branch_kind::ret) {
      add(return_text(wild, stack_.frames));
    } else {
      add(fmt::format("{} {} {}", place_text(code_, *wild.from),
                      target == 0 ? "called" : verb_of(wild.kind),
                      target == 0 ? "through a NULL pointer" : address_text(target)));
      if (wild.from->is_runtime()) mention_own_call();
    }
  }

  bool mention_unloaded(std::uint64_t address) {
    const auto gone = code_.find_unloaded(thread_.id, now_, address);
    if (gone) add("that was " + unloaded_text(*gone->was) + ", " + unloader_text(*gone));
    return gone.has_value();
  }

  std::string return_text(const resolved_branch& taken, call_stack stack) {
    const call_frame* frame = returning_frame(stack);
    std::string target = address_text(taken.to->address);
    if (taken.to->function) target = place_text(code_, *taken.to);
    return fmt::format("{} returned to {}; {}", place_text(code_, *taken.from), target,
                       caller_text(frame));
  }

  std::string caller_text(const call_frame* frame) {
    if (!frame || !frame->call_site) return "it was called before the history begins";
    if (frame->origin == frame_origin::signal)
      return "it was handling " + signal_text(frame->signal);
    return "its caller was " + place_text(code_, *frame->call_site);
  }

  std::string unloaded_text(const place& was) {
    if (!was.function || !was.function->has_name()) return offset_text(was);
    const auto frames = code_.source_frames(was);
    return function_text(was) + " in " + printable(was.module->name) +
           (frames.empty() ? "" : " (" + line_text(frames.back()) + ")");
  }

  std::string unloader_text(const unloaded_code& gone) {
    if (gone.how.by_tid == 0) return "unloaded earlier";
    if (gone.how.by_tid == thread_.tid) return unloader_text(thread_, gone.sequence, "");
    const std::string where = fmt::format(" in thread {}", gone.how.by_tid);
    for (const thread_info& other : code_.source().threads()) {
      if (other.tid != gone.how.by_tid) continue;
      const event* own = find_newest(code_.source().events(other.id), [&](const event& each) {
        const auto* unmapped = std::get_if<code_unmapped>(&each.what);
        return unmapped && unmapped->start == gone.how.start && unmapped->by_tid == other.tid;
      });
      if (own) return unloader_text(other, own->sequence, where);
    }
    return "unloaded" + where;
  }

  std::string unloader_text(const thread_info& thread, sequence_number when,
                            const std::string& where) {
    const stack_snapshot stack = recent_stack(code_, thread.id, when);
    if (stack.frames.empty() || when < code_.source().records(thread.id).range().oldest)
      return "unloaded" + where + " before the history begins";
    const place* innermost = stack.frames.back().entry;
    const call_frame* call = innermost->is_runtime() ? innermost_own_call(stack.frames) : nullptr;
    return "unloaded by " + place_text(code_, call ? *call->call_site : *innermost) + where;
  }

  [[nodiscard]] std::string fault_text() const {
    const std::uint64_t address = signal_.fault_address;
    if (signal_.number == SIGILL) return "illegal instruction";
    if (signal_.number == SIGFPE)
      return signal_.code == FPE_INTDIV ? "division by zero or overflow" : "arithmetic error";
    if (signal_.code == SI_KERNEL) return "general protection fault";
    if (signal_.number == SIGBUS) return "bus error at " + address_text(address);
    if (overflows_stack(signal_)) return "stack overflow";
    if (address < page_size)
      return "access to " + address_text(address) + ", through a NULL pointer,";
    return (signal_.code == SEGV_MAPERR ? "access to unmapped " : "forbidden access to ") +
           address_text(address);
  }

  void explain_fault() {
    cause_.headline = fault_text() + " in " + place_text(code_, pc_);
    if (!pc_.mapping) mention_unloaded(pc_.address);
    if (pc_.is_runtime()) mention_own_call();
  }

  void explain_sent_signal() {
    const call_frame* abort_call = find_call(stack_.frames, "abort");
    if (signal_.number == SIGABRT && abort_call) return explain_abort(*abort_call);
    cause_.headline = "arrived in " + place_text(code_, pc_);
    if (pc_.is_runtime()) mention_own_call();
  }

  void explain_abort(const call_frame& abort_call) {
    const auto caller = [&](const call_frame* call) { return place_text(code_, *call->call_site); };
    cause_.headline = "the program aborted";
    if (const call_frame* check = find_call(stack_.frames, "__stack_chk_fail"))
      add(caller(check) + " found its stack frame overwritten; " +
          caller_text(returning_frame({stack_.frames.data(), check})));
    else if (const call_frame* assertion = find_call(stack_.frames, "__assert_fail"))
      add("an assertion failed in " + caller(assertion));
    else if (const call_frame* thrown = find_throw(stack_.frames))
      explain_exception(*thrown);
    else if (!abort_call.call_site->is_runtime())
      add(caller(&abort_call) + " called abort");
    else
      mention_own_call();
  }

  void explain_exception(const call_frame& thrown) {
    const call_frame* own = innermost_own_call({stack_.frames.data(), &thrown + 1});
    const place& site = *(own ? own : &thrown)->call_site;
    if (callee_text(thrown) == "_Unwind_Resume")
      add("an exception passed through " + function_text(site) + ", and nothing caught it");
    else
      add(place_text(code_, site) + " threw an exception that nothing caught");
  }

  void mention_own_call() {
    const call_frame* call = innermost_own_call(stack_.frames);
    if (call && call->origin != frame_origin::signal)
      add(place_text(code_, *call->call_site) + " called " + callee_text(*call));
  }

  void mention_stray_return() {
    const std::optional<stray_return>& stray = stack_.last_stray_return;
    if (stray && now_ - stray->taken.sequence <= stray_return_reach)
      add("before that, " + return_text(stray->taken, stray->stack));
  }

  void add(std::string detail) { cause_.details.push_back(std::move(detail)); }

  resolver& code_;
  const thread_info& thread_;
  sequence_number now_;
  const signal_delivered& signal_;
  const place& pc_;
  const stack_snapshot& stack_;
  crash_cause cause_;
};

}  // namespace

bool is_fault(const signal_delivered& signal) {
  return signal.code > 0 && (signal.number == SIGSEGV || signal.number == SIGBUS ||
                             signal.number == SIGILL || signal.number == SIGFPE);
}

stack_snapshot recent_stack(resolver& code, thread_id thread, sequence_number sequence) {
  return stack_after(code, thread, {sequence - std::min(sequence, report_horizon), sequence});
}

crash_cause explain_signal(resolver& code, const thread_info& thread, const event& happened,
                           const stack_snapshot& stack) {
  return signal_explainer(code, thread, happened, stack).explain();
}

}  // namespace bts::tool
