// SPDX-License-Identifier: MIT
#include "views/stack_printer.hpp"

#include <fmt/core.h>

#include <bts/escape.hpp>

#include "views/wording.hpp"

namespace bts::tool {
namespace {

constexpr std::size_t innermost_shown = 24;
constexpr std::size_t outermost_shown = 8;

// Consecutive frames that stand at the same place.
struct frame_run {
  const place* position = nullptr;
  const call_frame* frame = nullptr;
  bool is_tail_call = false;
  std::size_t count = 1;
};

std::vector<frame_run> runs_of(call_stack stack, const place* position) {
  std::vector<frame_run> runs;
  for (std::size_t index = stack.size(); index-- > 0 && position;) {
    const call_frame& frame = stack[index];
    const bool is_tail_call =
        frame.origin == frame_origin::tail_call && !frame.call_site->is_stub();
    if (!runs.empty() && runs.back().position == position && frame.origin == frame_origin::call)
      ++runs.back().count;
    else if (runs.empty() || !position->is_stub())
      runs.push_back({position, &frame, is_tail_call});
    position = frame.call_site;
  }
  return runs;
}

std::string note_on(const frame_run& run) {
  if (run.count > 1) return fmt::format("x {}", run.count);
  if (run.frame->origin == frame_origin::signal)
    return "(" + signal_text(run.frame->signal) + " handler)";
  if (run.frame->origin == frame_origin::inferred && run.frame->call_site)
    return "(reached by a return)";
  return run.is_tail_call ? "(tail call)" : "";
}

class stack_table {
 public:
  stack_table(resolver& code, thread_id thread, sequence_number now, output& out)
      : code_(code), thread_(thread), now_(now), rows_(out, 1) {}

  void add(const frame_run& run) {
    const place* where = run.position;
    std::string mark = where->ambiguous ? " [ambiguous]" : "";
    if (!where->mapping) {
      const auto gone = code_.find_unloaded(thread_, now_, where->address);
      mark = gone ? " [unloaded]" : " [no code]";
      if (gone) where = gone->was;
    }
    const auto frames = code_.source_frames(*where);
    for (std::size_t index = 0; index + 1 < frames.size(); ++index)
      add_row(printable(frames[index].function), line_text(frames[index]), "(inlined)");
    add_row(function_text(*where) + mark,
            !frames.empty()   ? line_text(frames.back())
            : where->function ? offset_text(*where)
                              : "",
            note_on(run));
    number_ += run.count - 1;
  }

  void skip(std::span<const frame_run> runs) {
    std::size_t count = 0;
    for (const frame_run& run : runs) count += run.count;
    rows_.add({{}, {"... " + count_text(count, "more frame"), style::faint}});
    number_ += count;
  }

 private:
  void add_row(std::string function, std::string location, std::string note) {
    rows_.add({{fmt::format("#{}", number_++), style::faint},
               {std::move(function), style::function},
               {std::move(location), style::location},
               {std::move(note)}});
  }

  resolver& code_;
  thread_id thread_;
  sequence_number now_;
  table rows_;
  std::size_t number_ = 0;
};

}  // namespace

void print_stack(resolver& code, thread_id thread, sequence_number now, call_stack stack,
                 const place& position, output& out) {
  const std::vector<frame_run> all = runs_of(stack, &position);
  std::span<const frame_run> runs = all;
  stack_table rows(code, thread, now, out);
  if (runs.size() > innermost_shown + outermost_shown + 1) {
    for (const frame_run& run : runs.first(innermost_shown)) rows.add(run);
    rows.skip(runs.subspan(innermost_shown, runs.size() - innermost_shown - outermost_shown));
    runs = runs.last(outermost_shown);
  }
  for (const frame_run& run : runs) rows.add(run);
}

}  // namespace bts::tool
