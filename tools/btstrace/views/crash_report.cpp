// SPDX-License-Identifier: MIT
#include "views/crash_report.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include <bts/timeline.hpp>

#include "messages.hpp"
#include "views/crash_handlers.hpp"
#include "views/find_newest.hpp"
#include "views/stack_printer.hpp"
#include "views/step_printer.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// So many of the last branches are shown wherever they lie.
constexpr std::uint64_t branches_always_shown = 3;

// Feeds the printer newest first, but gives a stay in the C runtime a single row: the report is
// about the program.
class last_steps {
 public:
  last_steps(resolver& code, thread_id thread, const history& records, std::uint64_t rows,
             output& out)
      : code_(code),
        thread_(thread),
        records_(records),
        printer_(code, thread, records.range(), {.max_rows = rows}, out) {}

  void print() {
    const timeline line(records_, code_.source().events(thread_));
    for (const auto& [sequence, happened, entry] : line | std::views::reverse) {
      if (printer_.is_full() || (happened && sequence <= line.range().oldest)) break;
      if (happened)
        add_event(*happened);
      else
        add_record(sequence, entry);
    }
    end_stay();
  }

 private:
  void add_event(const event& happened) {
    const auto* signal = std::get_if<signal_delivered>(&happened.what);
    if ((signal && signal->handler == 0) || std::holds_alternative<thread_ended>(happened.what) ||
        std::holds_alternative<code_saved>(happened.what))
      return;
    end_stay();
    printer_.add_event(happened);
  }

  void add_record(sequence_number sequence, const record& entry) {
    if (entry.as_schedule()) return;
    if (!entry.is_branch()) {
      end_stay();
      return printer_.add_record(sequence, entry);
    }
    const resolved_branch taken = code_.resolve(thread_, sequence, *entry.as_branch());
    if (++branches_ > branches_always_shown && taken.from->is_runtime()) {
      if (stay_length_++ == 0) stay_end_ = taken;
      return;
    }
    end_stay();
    printer_.add_branch(taken);
  }

  void end_stay() {
    if (stay_length_ == 1) printer_.add_branch(stay_end_);
    if (stay_length_ > 1)
      printer_.add_note(stay_end_.sequence,
                        fmt::format("{} branches in the runtime library", stay_length_),
                        style::faint);
    stay_length_ = 0;
  }

  resolver& code_;
  thread_id thread_;
  const history& records_;
  step_printer printer_;
  std::uint64_t branches_ = 0;
  resolved_branch stay_end_;
  std::uint64_t stay_length_ = 0;
};

// Where the thread was last known to be.
const place* last_position(resolver& code, thread_id thread, const history& records,
                           call_stack stack) {
  const sequence_number now = records.range().total;
  if (const event* fatal = find_fatal_signal(code.source(), thread))
    return &code.locate(thread, now, std::get<signal_delivered>(fatal->what).pc);
  if (const thread_ended* end = find_end(code.source(), thread); end && end->pc != 0)
    return &code.locate(thread, now, end->pc);
  if (stack.empty()) return nullptr;
  const auto newest = std::find_if(records.begin(), records.end(), std::mem_fn(&record::is_branch));
  if (newest == records.end() || stack.back().since > newest.sequence()) return stack.back().entry;
  return &code.locate(thread, now, (*newest).to());
}

void print_crash_heading(resolver& code, const thread_info& thread, const event& fatal,
                         const stack_snapshot& stack, output& out) {
  const crash_cause cause = explain_crash(code, thread, fatal, stack);
  out.line(
      fmt::format("{} in thread {}: {}", signal_text(std::get<signal_delivered>(fatal.what).number),
                  thread.tid, cause.headline),
      style::alarm);
  for (const std::string& detail : cause.details) out.line("  " + detail, style::heading);
}

void print_plain_heading(resolver& code, const thread_info& thread, const place* position,
                         const stack_snapshot& stack, output& out) {
  std::string text = thread_text(thread);
  const thread_ended* ended = find_end(code.source(), thread.id);
  text += ended && !ended->detached ? " " + wait_status_text(ended->wait_status) : " was last seen";
  out.line(text + (position ? " in " + place_text(code, *position) : ""), style::heading);
  for (const std::string& line : explain_fault_being_handled(code, thread, stack))
    out.line("  " + line, style::heading);
}

// A stray return leaves its stack behind, which is the one that explains it.
std::vector<call_frame> frames_to_show(const stack_snapshot& stack, const place& position) {
  const std::optional<stray_return>& stray = stack.last_stray_return;
  if (!stray) return stack.frames;
  const bool began_stack = stack.frames.front().since == stray->taken.sequence &&
                           stack.frames.front().entry == stray->taken.to;
  if (!began_stack && (position.mapping || &position != stray->taken.to)) return stack.frames;

  std::vector<call_frame> frames = stray->stack;
  frames.push_back({stray->taken.to, stray->taken.from, frame_origin::inferred});
  if (began_stack) frames.insert(frames.end(), stack.frames.begin() + 1, stack.frames.end());
  return frames;
}

bool starts_with_thread(std::span<const event> events, const call_frame& outermost) {
  return std::ranges::any_of(events, [&](const event& happened) {
    return happened.sequence == outermost.since &&
           (std::holds_alternative<thread_started>(happened.what) ||
            std::holds_alternative<program_executed>(happened.what));
  });
}

// SIGKILL and a seccomp filter strike no thread in particular, so then the first few stand for all.
std::vector<thread_info> threads_that_died(const trace& source, pid_t only_pid) {
  constexpr std::size_t most_killed = 3;
  std::vector<thread_info> struck, killed;
  for (const thread_info& thread : source.threads()) {
    if (only_pid != 0 && thread.pid != only_pid) continue;
    if (find_fatal_signal(source, thread.id)) struck.push_back(thread);
    const thread_ended* end = find_end(source, thread.id);
    if (end && !end->detached && WIFSIGNALED(end->wait_status) && killed.size() < most_killed)
      killed.push_back(thread);
  }
  return struck.empty() ? killed : struck;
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

void print_thread_report(resolver& code, const thread_info& thread, std::uint64_t rows,
                         output& out) {
  const history records = code.source().records(thread.id).last(report_horizon);
  const sequence_number now = records.range().total;
  const stack_snapshot stack = recent_stack(code, thread.id, now);
  const place* position = last_position(code, thread.id, records, stack.frames);
  if (const event* fatal = find_fatal_signal(code.source(), thread.id))
    print_crash_heading(code, thread, *fatal, stack, out);
  else
    print_plain_heading(code, thread, position, stack, out);

  if (!records.empty() && rows > 0) {
    out.line();
    last_steps(code, thread.id, records, rows, out).print();
  }
  if (!position || stack.frames.empty()) return;
  out.line();
  out.line("Call stack, rebuilt from the history:", style::heading);
  const std::vector<call_frame> frames = frames_to_show(stack, *position);
  print_stack(code, thread.id, now, frames, *position, out);
  const call_frame& outermost = frames.front();
  if (!starts_with_thread(code.source().events(thread.id), outermost) &&
      function_text(*outermost.entry) != "_start")
    out.line("  (the history does not hold the calls that led there)", style::faint);
}

void print_crash_report(const trace& source, symbol_options options, pid_t only_pid) {
  resolver code(source, std::move(options));
  output out(stderr, takes_colour(stderr));
  for (const thread_info& thread : threads_that_died(source, only_pid)) {
    out.line();
    print_thread_report(code, thread, default_report_rows, out);
  }
  (void)out.finish();
  for (const std::string& text : code.warnings()) warn(text);
}

}  // namespace bts::tool
