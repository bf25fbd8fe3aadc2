// SPDX-License-Identifier: MIT
#include "views/crash_handlers.hpp"

#include <algorithm>

#include "views/find_newest.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// The fault whose handler is still running, if there is one.
const event* fault_being_handled(std::span<const event> events, call_stack stack) {
  for (const call_frame& frame : stack) {
    if (frame.origin != frame_origin::signal) continue;
    for (const event& each : std::ranges::equal_range(events, frame.since, {}, &event::sequence)) {
      const auto* signal = std::get_if<signal_delivered>(&each.what);
      if (signal && signal->handler != 0 && is_fault(*signal)) return &each;
    }
  }
  return nullptr;
}

// The fault that `fatal` repeats: its handler gave it up, and returned to the same instruction.
const event* fault_repeated_by(std::span<const event> events, const event& fatal) {
  const auto& again = std::get<signal_delivered>(fatal.what);
  const std::span<const event> before(events.data(), &fatal);
  const event* returned = find_newest_event<signal_returned>(before);
  if (!returned || returned->sequence != fatal.sequence ||
      std::get<signal_returned>(returned->what).to != again.pc)
    return nullptr;
  const event* first = find_newest(before, [&](const event& each) {
    const auto* signal = std::get_if<signal_delivered>(&each.what);
    return signal && signal->pc == again.pc;
  });
  const auto* signal = first ? &std::get<signal_delivered>(first->what) : nullptr;
  return signal && signal->number == again.number && is_fault(*signal) ? first : nullptr;
}

crash_cause explain_handled(resolver& code, const thread_info& thread, const event& fault) {
  stack_snapshot then = recent_stack(code, thread.id, fault.sequence);
  if (!then.frames.empty() && then.frames.back().origin == frame_origin::signal)
    then.frames.pop_back();
  return explain_signal(code, thread, fault, then);
}

}  // namespace

crash_cause explain_crash(resolver& code, const thread_info& thread, const event& happened,
                          const stack_snapshot& stack) {
  if (const event* first = fault_repeated_by(code.source().events(thread.id), happened)) {
    crash_cause cause = explain_handled(code, thread, *first);
    const place& handler =
        code.locate(thread.id, first->sequence, std::get<signal_delivered>(first->what).handler);
    cause.details.push_back("the handler " + function_text(handler) +
                            " returned, and the signal came again");
    return cause;
  }
  crash_cause cause = explain_signal(code, thread, happened, stack);
  for (std::string& detail : explain_fault_being_handled(code, thread, stack))
    cause.details.push_back(std::move(detail));
  return cause;
}

std::vector<std::string> explain_fault_being_handled(resolver& code, const thread_info& thread,
                                                     const stack_snapshot& stack) {
  const event* fault = fault_being_handled(code.source().events(thread.id), stack.frames);
  if (!fault) return {};
  const crash_cause cause = explain_handled(code, thread, *fault);
  std::vector<std::string> lines = {"while handling " +
                                    signal_text(std::get<signal_delivered>(fault->what).number) +
                                    ": " + cause.headline};
  for (const std::string& detail : cause.details) lines.push_back("  " + detail);
  return lines;
}

}  // namespace bts::tool
