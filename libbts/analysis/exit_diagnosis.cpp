// SPDX-License-Identifier: MIT
// What may have led a program to exit with a status other than 0.
#include <sys/wait.h>

#include <algorithm>
#include <ranges>

#include "analysis/findings.hpp"
#include "analysis/machinery.hpp"

namespace bts {
namespace {

constexpr int rust_panic_status = 101;
// Enough for a return thunk, and for the C library's code between main and exit.
constexpr std::uint64_t main_return_reach = 8;
// Enough to print an error.
constexpr std::uint64_t rust_main_return_reach = 1 << 16;

// Rust's `main` is the compiler's. The program's own has returned a while before it.
std::optional<resolved_branch> find_rust_main_return(const diagnosis::findings& found) {
  const history records = found.steps.records().last(rust_main_return_reach);
  bool is_rust = false;
  for (auto next = records.begin(); next != records.end(); ++next) {
    const std::optional<branch> recorded = (*next).as_branch();
    if (!recorded) continue;
    const resolved_branch taken = found.code->resolve(found.thread.id, next.sequence(), *recorded);
    const std::string_view name = name_at(*taken.from);
    is_rust |= name.starts_with("std::rt::lang_start");
    if (!is_rust && next - records.begin() > std::ptrdiff_t{main_return_reach}) break;
    if (is_rust && name.ends_with("::main")) return taken;
  }
  return std::nullopt;
}

// The C library calls exit right after main has returned to it.
void add_main_return(diagnosis::findings& found) {
  clue returned{.role = clue_role::main_return};
  const history records = found.steps.records().last(main_return_reach);
  bool has_seen_return = false;
  for (auto next = records.begin(); next != records.end() && !returned.at; ++next) {
    const std::optional<branch> recorded = (*next).as_branch();
    if (!recorded) continue;
    const resolved_branch taken = found.code->resolve(found.thread.id, next.sequence(), *recorded);
    has_seen_return |= taken.kind == branch_kind::ret;
    if (!has_seen_return || taken.from->is_thunk()) continue;
    returned.at = taken.from;
    returned.sequence = taken.sequence;
  }
  if (const std::optional<resolved_branch> own = find_rust_main_return(found)) {
    returned.at = own->from;
    returned.sequence = own->sequence;
    found.end_steps_at(own->sequence + 1);
  }
  if (returned.at) returned.inline_depth = own_inline_depth(*found.code, *returned.at).value_or(0);
  found.add(returned);
}

// Rust's runtime catches a panic that leaves main, and has main return this status.
bool is_uncaught_panic(const diagnosis::findings& found, frame_span at_throw) {
  return WEXITSTATUS(found.end->wait_status) == rust_panic_status && !at_throw.empty() &&
         failure_announced_by(*at_throw.front().at) == cause_kind::panic;
}

void add_thrower(diagnosis::findings& found, frame_span at_throw, sequence_number thrown) {
  clue thrower = find_own_place(*found.code, clue_role::thrower, at_throw);
  thrower.sequence = thrower.sequence.value_or(thrown);
  found.add(thrower);
}

// True if the exception is the cause.
bool add_last_exception(diagnosis::findings& found) {
  resolver& code = *found.code;
  const thread_id thread = found.thread.id;
  history records = found.steps.records().last(diagnosis_horizon);
  if (const auto thrown = find_last_entry(code, thread, records, throws_exception)) {
    const frame_list stack = recent_frames(code, thread, *thrown + 1);
    if (is_uncaught_panic(found, stack)) {
      found.take_stack(backtrace::at(code, thread, *thrown + 1));
      found.end_steps_at(*thrown + 1);
      return true;
    }
    add_thrower(found, stack, *thrown);
    records = records.slice({*thrown, records.range().total});
  }
  if (const auto caught = find_last_entry(code, thread, records, catches_exception))
    found.add_own_place(clue_role::catcher, recent_frames(code, thread, *caught + 1));
  return false;
}

void add_failed_calls(diagnosis::findings& found) {
  const auto calls = last_failed_calls(found.code->source(), found.thread.id);
  for (const std::shared_ptr<const failed_call>& call : calls | std::views::reverse) {
    // What fails in exit's clean-up comes too late to be a reason.
    if (!found.steps.records().empty() && call->sequence > found.steps.range().total) continue;
    clue failed = find_own_place(*found.code, clue_role::failed_call,
                                 recent_frames(*found.code, found.thread.id, call->sequence));
    failed.sequence = call->sequence;
    failed.call = call;
    found.add(failed);
  }
}

}  // namespace

void add_earlier_throw(diagnosis::findings& found) {
  const auto throws = [](const backtrace_frame& frame) { return throws_exception(*frame.at); };
  if (std::ranges::any_of(found.machinery, throws)) return;
  history records = found.steps.records().last(diagnosis_horizon);
  // A destructor on the way may have thrown and caught others.
  for (std::size_t caught = 0;;) {
    const auto entered = find_last_entry(
        *found.code, found.thread.id, records,
        [](const place& entry) { return throws_exception(entry) || catches_exception(entry); });
    if (!entered) return;
    const place& entry = found.code->locate(found.thread.id, *entered,
                                            records[records.range().total - 1 - *entered].to());
    if (catches_exception(entry))
      ++caught;
    else if (caught-- == 0)
      return add_thrower(found, recent_frames(*found.code, found.thread.id, *entered + 1),
                         *entered);
    records = records.slice({0, *entered});
  }
}

bool explain_exit(diagnosis::findings& found) {
  if (add_last_exception(found)) return true;
  const bool was_called_by_runtime =
      !found.machinery.empty() && !found.frames.empty() &&
      !find_own_place(*found.code, clue_role::culprit, found.frames).at &&
      name_at(*found.machinery.back().at) == "exit";
  if (was_called_by_runtime) add_main_return(found);
  add_failed_calls(found);
  return false;
}

}  // namespace bts
