// SPDX-License-Identifier: MIT
// A diagnosis works backwards from a thread's end. It first looks for a fault whose handler brought
// the end about, and goes back to that. It then takes the machinery of giving up off the stack,
// which names the kind of failure. What is left begins with the culprit.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "analysis/findings.hpp"
#include "analysis/machinery.hpp"
#include "analysis/original_fault.hpp"
#include "process/tracee.hpp"
#include "records/thread_evidence.hpp"

namespace bts {
namespace {

using findings = diagnosis::findings;

template <typename What>
const event* find_newest_event(std::span<const event> events) {
  const auto found = std::find_if(events.rbegin(), events.rend(), [](const event& each) {
    return std::holds_alternative<What>(each.what);
  });
  return found == events.rend() ? nullptr : &*found;
}

std::string_view name_among(std::span<const std::string_view> names, auto value) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names[index] : "unknown";
}

// The first frame from `start` on that has code of the program's own. The code that starts the C
// library is not, though in a stripped program nothing else shows that.
std::optional<std::size_t> find_own_frame(resolver& code, frame_span stack, std::size_t start = 0) {
  for (std::size_t index = start; index < stack.size() && !starts_main(*stack[index].at); ++index)
    if (own_inline_depth(code, *stack[index].at)) return index;
  return std::nullopt;
}

// `callee` is the frame that it had called, if any.
clue clue_at_frame(resolver& code, clue_role role, const backtrace_frame& frame,
                   const backtrace_frame* callee) {
  clue own{
      .role = role, .at = frame.at, .inline_depth = own_inline_depth(code, *frame.at).value_or(0)};
  if (!callee) return own;
  if (callee->origin != frame_origin::signal)
    own.target = callee->entry ? callee->entry : callee->at;
  if (callee->is_in_history && frame.is_in_history) own.sequence = callee->since;
  return own;
}

// Makes the handler's frames machinery, and takes the stack and the steps from before it ran.
void go_back_to_fault(findings& found, const original_fault& original) {
  const handled_fault& fault = *original.fault;
  const thread_id thread = found.thread.id;
  const frame_span handler = frame_span(found.frames).first(original.handler_frames);
  found.machinery.assign(handler.begin(), handler.end());
  found.has_handler_returned = fault.outcome == handler_outcome::returned;

  // A debugger's first stop would be the fault, and so the call that ends the process is a detail.
  if (const clue last = find_own_place(*found.code, clue_role::handler_call, handler); last.target)
    found.add(last);
  if (fault.stack) {
    found.go_back_to(trace_at_fault(found.code->source(), fault));
  } else {
    found.frames = recent_frames(*found.code, thread, fault.sequence,
                                 &found.code->locate(thread, fault.sequence, fault.signal.pc));
    found.end_steps_at(fault.sequence);
  }
  found.add({.role = clue_role::handler,
             .at = &found.code->locate(thread, fault.sequence, fault.signal.handler),
             .sequence = fault.sequence,
             .signal = fault.signal.number});
}

// Whether a function that announces `kind` can have ended a thread in the way that it ended. A
// signal from outside may well strike in the middle of a throw, and a destructor abort in exit.
bool fits_end(cause_kind kind, int signal) {
  if (kind == cause_kind::none) return false;
  if (kind == cause_kind::exit) return signal == 0;
  if (kind == cause_kind::signal) return signal != 0;
  return signal == 0 || signal == SIGABRT || signal == SIGILL || signal == SIGTRAP;
}

// For two frames that only unwinding has found. The history may still have the call, and have lost
// track of the stack since, as when Go has preempted the goroutine.
std::optional<sequence_number> find_call_from(const findings& found, const backtrace_frame& caller,
                                              const backtrace_frame& callee) {
  constexpr std::uint64_t longest_call = 15;
  if (!caller.is_unwound || !callee.at->function) return std::nullopt;
  const history records = found.steps.records().last(diagnosis_horizon);
  const auto entered =
      find_last_entry(*found.code, found.thread.id, records,
                      [&](const place& entry) { return entry.function == callee.at->function; });
  if (!entered) return std::nullopt;
  const record call = records[records.range().total - 1 - *entered];
  return caller.address - call.from() <= longest_call ? entered : std::nullopt;
}

// Moves the frames up to the outermost that announces the failure into the machinery, together with
// the library's frames that led there, and lets the steps end with the call of those. Returns what
// was announced.
cause_kind take_off_machinery(findings& found) {
  frame_list& frames = found.frames;
  cause_kind kind = cause_kind::none;
  std::size_t count = 0;
  for (std::size_t index = 0; index < frames.size(); ++index) {
    const cause_kind announced = failure_announced_by(*frames[index].at);
    if (!fits_end(announced, found.signal)) continue;
    count = index + 1;
    // These say how a program ends, but not why.
    const auto is_vague = [](cause_kind each) {
      return each <= cause_kind::signal || each == cause_kind::abort;
    };
    if (!is_vague(announced) || (is_vague(kind) && announced > kind)) kind = announced;
  }
  if (count == 0) return kind;

  count = find_own_frame(*found.code, frames, count).value_or(count);
  while (count < frames.size() && frames[count].is_stub) ++count;

  const backtrace_frame& outermost = frames[count - 1];
  const sequence_range range = found.steps.range();
  // The history's outermost frame was only first seen at `since`, and not called.
  const bool is_call_seen = outermost.is_in_history && count < frames.size() &&
                            frames[count].is_in_history && outermost.since < range.total;
  if (is_call_seen)
    found.end_steps_at(outermost.since + 1);
  else if (const auto call = count < frames.size() ? find_call_from(found, frames[count], outermost)
                                                   : std::nullopt)
    found.end_steps_at(*call + 1);
  else if (range.oldest > 0)
    found.end_steps_at(range.oldest);
  const auto rest = frames.begin() + static_cast<std::ptrdiff_t>(count);
  found.machinery.insert(found.machinery.end(), frames.begin(), rest);
  frames.erase(frames.begin(), rest);
  return kind;
}

// If the runtime's own report has pushed the failure out of the ring: takes the stack and the steps
// from when that report began, unless it was of another failure.
void go_back_to_announcement(findings& found) {
  const bool is_late = std::ranges::any_of(found.machinery, [](const backtrace_frame& frame) {
    return fails_for_earlier_report(*frame.at);
  });
  const auto culprit = find_own_frame(*found.code, is_late ? frame_span() : found.frames);
  if (culprit && !found.steps.records().empty()) return;
  std::unique_ptr<trace> announced = trace_at_announcement(found.code->source(), found.thread.id);
  if (!announced || found.machinery.empty()) return;

  findings then(*found.code, found.thread.id);
  then.signal = found.signal;
  then.go_back_to(std::move(announced));
  if (take_off_machinery(then) != found.kind) return;
  const std::optional<std::size_t> culprit_then = find_own_frame(*then.code, then.frames);
  if (!culprit_then || (culprit && found.frames[*culprit].is_unwound &&
                        found.frames[*culprit].address != then.frames[*culprit_then].address))
    return;

  // The machinery is that of the end, continued outwards by what had led to the announcement.
  auto rest = std::ranges::find(then.machinery, found.machinery.back().at->function,
                                [](const backtrace_frame& frame) { return frame.at->function; });
  if (rest != then.machinery.end())
    found.machinery.pop_back();
  else
    rest = std::ranges::find_if(then.machinery, [&](const backtrace_frame& frame) {
      return failure_announced_by(*frame.at) == found.kind;
    });
  found.machinery.insert(found.machinery.end(), rest, then.machinery.end());
  found.frames = std::move(then.frames);
  found.is_stack_complete = then.is_stack_complete;
  found.steps = then.steps;
  found.code = then.code;
  found.earlier.splice_after(found.earlier.before_begin(), then.earlier);
}

// `entered` is the machinery's outermost frame, if the stack goes on from that.
void add_culprit(findings& found, const backtrace_frame* entered) {
  resolver& code = *found.code;
  const frame_list& stack = found.frames;
  const std::optional<std::size_t> first = find_own_frame(code, stack);
  for (auto index = first; index; index = find_own_frame(code, stack, *index + 1)) {
    const place& at = *stack[*index].at;
    const bool is_telling = !code.source_frames(at).empty() && !is_installed_library(at);
    if (index == first || is_telling) {
      const backtrace_frame* callee = *index > 0 ? &stack[*index - 1] : entered;
      clue own = clue_at_frame(code, index == first ? clue_role::culprit : clue_role::own_caller,
                               stack[*index], callee);
      if (!callee) own.sequence = found.steps.range().total;
      found.add(own);
    }
    if (is_telling) return;
  }
}

void add_printed_culprit(findings& found) {
  std::string text;
  for (const auto& piece : last_output(found.code->source()))
    if (piece->thread == found.thread.id && piece->descriptor == STDERR_FILENO) text += piece->text;
  if (std::optional<source_frame> frame = own_frame_in_panic_text(text))
    found.add({.role = clue_role::printed_culprit, .printed = *std::move(frame)});
}

// `signal` is null if the thread has not been struck by one.
void explain_end(findings& found, const signal_delivered* signal) {
  const thread_ended* end = found.end && !found.end->detached ? found.end : nullptr;
  const bool was_killed = end && WIFSIGNALED(end->wait_status);
  const bool has_exited = end && !was_killed && end->ended_process;
  if (signal || was_killed) {
    found.signal = signal ? signal->number : 0;
    found.kind = cause_kind::signal;
  } else if (has_exited && end->wait_status != 0) {
    found.kind = cause_kind::exit;
  }
  const sequence_number now = found.steps.range().total;
  if (signal || !found.frames.empty())
    found.add({.role = clue_role::position,
               .at = signal ? &found.code->locate(found.thread.id, now, signal->pc)
                            : found.frames.front().at,
               .sequence = now});

  const bool has_faulted = signal && is_fault(*signal);
  if (has_faulted) explain_fault(found, *signal);
  if (signal) explain_stray_return(found);
  const std::size_t handler_frames = found.machinery.size();
  // A thread that another's signal took with it was about its own business.
  if ((signal && (!has_faulted || found.signal == SIGILL)) || has_exited) {
    const cause_kind announced = take_off_machinery(found);
    if (found.kind != cause_kind::none && announced > cause_kind::signal) found.kind = announced;
  }
  if (found.kind == cause_kind::exit && explain_exit(found)) {
    found.machinery.clear();
    take_off_machinery(found);
    found.kind = cause_kind::panic;
  }
  if (found.kind >= cause_kind::abort) go_back_to_announcement(found);
  if (found.kind == cause_kind::uncaught_exception) add_earlier_throw(found);
  if (found.kind == cause_kind::stack_protector)
    add_expected_caller(found, clue_role::expected_caller, found.frames);
  add_culprit(found, found.machinery.size() > handler_frames ? &found.machinery.back() : nullptr);
  if (found.kind == cause_kind::panic && !find_own_frame(*found.code, found.frames))
    add_printed_culprit(found);
}

// The trace as of a fault or an announcement, if the records kept for that reach `sequence`.
std::unique_ptr<trace> trace_holding(const trace& source, thread_id thread,
                                     sequence_number sequence) {
  const auto holds_it = [&](const std::unique_ptr<trace>& then) {
    const sequence_range held = then ? then->records(thread).range() : sequence_range();
    return then && held.oldest <= sequence && sequence <= held.total;
  };
  if (auto then = trace_at_announcement(source, thread); holds_it(then)) return then;
  for (const auto& fault : handled_faults(source, thread))
    if (auto then = trace_at_fault(source, *fault); holds_it(then)) return then;
  return nullptr;
}

bool begins_with_thread(const findings& found) {
  if (found.frames.empty()) return false;
  const backtrace_frame& outermost = found.frames.back();
  return std::ranges::any_of(found.frames,
                             [](const auto& frame) { return starts_main(*frame.at); }) ||
         (outermost.is_in_history &&
          std::ranges::any_of(found.code->source().events(found.thread.id), [&](const event& each) {
            return each.sequence == outermost.since &&
                   (std::holds_alternative<thread_started>(each.what) ||
                    std::holds_alternative<program_executed>(each.what));
          }));
}

}  // namespace

const thread_ended* find_end(const trace& source, thread_id thread) {
  const event* last = find_newest_event<thread_ended>(source.events(thread));
  return last ? &std::get<thread_ended>(last->what) : nullptr;
}

const event* find_fatal_signal(const trace& source, thread_id thread) {
  const event* last = find_newest_event<signal_delivered>(source.events(thread));
  return last && std::get<signal_delivered>(last->what).handler == 0 ? last : nullptr;
}

frame_list frames_of(call_stack stack, const place& pc) {
  frame_list frames;
  const place* at = &pc;
  for (const call_frame& frame : stack | std::views::reverse) {
    frames.push_back(frame_from_history(frame, at));
    at = frame.call_site;
    if (!at) break;
  }
  return frames;
}

frame_list recent_frames(resolver& code, thread_id thread, sequence_number sequence,
                         const place* pc) {
  const history records =
      code.source().records(thread).slice({0, sequence}).last(diagnosis_horizon / 4);
  if (records.range().total != sequence) return {};
  std::vector<call_frame> stack = stack_after(code, thread, records.range()).frames;
  // The signal that came after the last of the records is not yet to count.
  if (!stack.empty() && stack.back().origin == frame_origin::signal &&
      stack.back().since == sequence)
    stack.pop_back();
  const auto newest = std::find_if(records.begin(), records.end(), std::mem_fn(&record::is_branch));
  if (!pc && newest != records.end()) pc = &code.locate(thread, sequence, (*newest).to());
  return pc ? frames_of(stack, *pc) : frame_list();
}

clue find_own_place(resolver& code, clue_role role, frame_span stack) {
  const std::optional<std::size_t> index = find_own_frame(code, stack);
  if (!index) return {.role = role};
  return clue_at_frame(code, role, stack[*index], *index > 0 ? &stack[*index - 1] : nullptr);
}

findings::findings(resolver& whole_run, thread_id id)
    : code(&whole_run),
      thread{.id = id},
      end(find_end(whole_run.source(), id)),
      steps(whole_run.source(), id) {
  for (thread_info& each : whole_run.source().threads())
    if (each.id == id) thread = std::move(each);
}

void findings::add(clue found) {
  found.tid = thread.tid;
  clues.push_back(std::move(found));
}

void findings::add_own_place(clue_role role, frame_span stack) {
  if (const clue own = find_own_place(*code, role, stack); own.at) add(own);
}

void findings::take_stack(const backtrace& stack) {
  frames.clear();
  frames.reserve(stack.size());
  for (std::size_t index = 0; index < stack.size(); ++index) frames.push_back(stack[index]);
  is_stack_complete = stack.is_complete();
}

void findings::go_back_to(std::unique_ptr<trace> then) {
  code = &earlier.emplace_front(std::move(then), *code).code;
  take_stack(backtrace::of(*code, thread.id));
  steps = timeline(code->source(), thread.id);
}

void findings::end_steps_at(sequence_number sequence) {
  const std::span<const event> events = steps.events();
  steps = {steps.records().slice({0, sequence}),
           {events.begin(), std::ranges::lower_bound(events, sequence, {}, &event::sequence)}};
}

diagnosis diagnosis::of(resolver& code, thread_id thread) {
  auto found = std::make_unique<findings>(code, thread);
  found->take_stack(backtrace::of(code, thread));
  const event* fatal = find_fatal_signal(code.source(), thread);
  const signal_delivered* signal = fatal ? &std::get<signal_delivered>(fatal->what) : nullptr;
  const std::optional<original_fault> original = find_original_fault(*found, fatal);
  if (original) {
    go_back_to_fault(*found, *original);
    signal = &original->fault->signal;
  }
  explain_end(*found, signal);
  return diagnosis(std::move(found));
}

diagnosis diagnosis::of(resolver& code, thread_id thread, const signal_delivered& pending) {
  auto found = std::make_unique<findings>(code, thread);
  found->take_stack(backtrace::of(code, thread));
  if (!found->frames.empty())
    found->frames.front().at = &code.locate(thread, found->steps.range().total, pending.pc);
  explain_end(*found, &pending);
  return diagnosis(std::move(found));
}

diagnosis diagnosis::at(resolver& code, thread_id thread, sequence_number sequence) {
  auto found = std::make_unique<findings>(code, thread);
  found->end = nullptr;
  if (sequence < found->steps.range().oldest)
    if (auto then = trace_holding(code.source(), thread, sequence))
      found->go_back_to(std::move(then));
  found->take_stack(backtrace::at(*found->code, thread, sequence));
  // A backtrace has the thread at its next branch. After a call, it is still at the entry.
  if (!found->frames.empty())
    if (backtrace_frame& innermost = found->frames.front();
        innermost.is_in_history && innermost.since + 1 == sequence)
      innermost.at = innermost.entry;
  found->end_steps_at(sequence);
  explain_end(*found, nullptr);
  return diagnosis(std::move(found));
}

diagnosis::diagnosis(std::unique_ptr<findings> found) : found_(std::move(found)) {
  if (!found_->is_stack_complete) found_->is_stack_complete = begins_with_thread(*found_);
  // The dynamic linker enters a program by a jump, and is no caller of it.
  if (frame_list& frames = found_->frames;
      frames.size() > 1 && is_dynamic_linker(*frames.back().at) &&
      frames.end()[-2].origin == frame_origin::tail_call && found_->is_stack_complete)
    frames.pop_back();
  std::ranges::stable_sort(found_->clues, {}, &clue::role);
  for (const clue& each : found_->clues) found_->clue_pointers.push_back(&each);
  found_->frame_pointers.reserve(found_->machinery.size() + found_->frames.size());
  for (const frame_list* frames : {&found_->machinery, &found_->frames})
    for (const backtrace_frame& frame : *frames) found_->frame_pointers.push_back(&frame);
}

diagnosis::diagnosis(diagnosis&&) noexcept = default;
diagnosis& diagnosis::operator=(diagnosis&&) noexcept = default;
diagnosis::~diagnosis() = default;

const thread_info& diagnosis::thread() const {
  return found_->thread;
}
cause_kind diagnosis::kind() const {
  return found_->kind;
}
bool diagnosis::is_crash() const {
  return kind() > cause_kind::signal || dumps_core_by_default(signal());
}
int diagnosis::signal() const {
  return found_->signal;
}
std::optional<std::uint64_t> diagnosis::address() const {
  return found_->address;
}
address_state diagnosis::state_of_address() const {
  return found_->state_of_address;
}
const thread_ended* diagnosis::end() const {
  return found_->end;
}
bool diagnosis::has_handler_returned() const {
  return found_->has_handler_returned;
}
std::span<const clue* const> diagnosis::clues() const {
  return found_->clue_pointers;
}

const clue* diagnosis::find(clue_role role) const {
  const auto found = std::ranges::find(found_->clues, role, &clue::role);
  return found == found_->clues.end() ? nullptr : &*found;
}

std::span<const backtrace_frame* const> diagnosis::machinery() const {
  return std::span(found_->frame_pointers).first(found_->machinery.size());
}

std::span<const backtrace_frame* const> diagnosis::stack() const {
  return std::span(found_->frame_pointers).subspan(found_->machinery.size());
}

bool diagnosis::is_stack_complete() const {
  return found_->is_stack_complete;
}
const timeline& diagnosis::steps() const {
  return found_->steps;
}
resolver& diagnosis::code() const {
  return *found_->code;
}

std::string_view name(cause_kind kind) {
  constexpr std::string_view names[] = {"none",
                                        "exit",
                                        "signal",
                                        "null_access",
                                        "bad_access",
                                        "stack_overflow",
                                        "bus_error",
                                        "protection_fault",
                                        "illegal_instruction",
                                        "division_error",
                                        "arithmetic_error",
                                        "null_call",
                                        "bad_branch",
                                        "bad_return",
                                        "unloaded_code",
                                        "abort",
                                        "assertion",
                                        "stack_protector",
                                        "buffer_overflow",
                                        "heap_corruption",
                                        "uncaught_exception",
                                        "panic",
                                        "sanitizer"};
  static_assert(std::size(names) == static_cast<std::size_t>(cause_kind::sanitizer) + 1);
  return name_among(names, kind);
}

std::string_view name(address_state state) {
  constexpr std::string_view names[] = {"unknown", "non_canonical", "unmapped", "forbidden"};
  return name_among(names, state);
}

std::string_view name(clue_role role) {
  constexpr std::string_view names[] = {
      "culprit",       "own_caller", "position",        "bad_branch",
      "unloaded_code", "unloader",   "expected_caller", "stray_return",
      "stray_caller",  "handler",    "handler_call",    "main_return",
      "thrower",       "catcher",    "failed_call",     "printed_culprit"};
  static_assert(std::size(names) == static_cast<std::size_t>(clue_role::printed_culprit) + 1);
  return name_among(names, role);
}

}  // namespace bts
