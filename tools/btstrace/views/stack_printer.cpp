// SPDX-License-Identifier: MIT
#include "views/stack_printer.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "views/wording.hpp"

namespace bts::tool {
namespace {

// Recursion through up to so many functions is folded.
constexpr std::size_t longest_cycle = 16;
// Only a runaway recursion that follows no pattern has more rows than these.
constexpr std::size_t innermost_shown = 256;
constexpr std::size_t outermost_shown = 32;
// Interpreters go from each opcode to the next by a tail call. Further out than this, a frame that
// made one is shown only if it has a source line.
constexpr std::size_t tail_callers_shown = 8;

// What is remarkable about the way in which a frame was entered.
struct frame_note {
  enum class type { none, handler, tail_call, stray_return };
  type kind = type::none;
  int signal = 0;
  bool operator==(const frame_note&) const = default;
};

struct shown_frame {
  const place* at = nullptr;
  frame_note note;
  bool operator==(const shown_frame&) const = default;
};

// Frames that come `repeats` times in a row.
struct frame_cycle {
  std::span<const shown_frame> frames;
  std::size_t repeats = 1;
};

// `stray` is the return that went astray, if any.
frame_note note_on(const backtrace_frame& frame, const backtrace_frame* caller, const clue* stray) {
  using enum frame_note::type;
  if (frame.origin == frame_origin::signal) return {handler, frame.signal};
  if (!caller) return {};
  if (frame.origin == frame_origin::tail_call) return {caller->is_stub ? none : tail_call};
  return {stray && stray->at == caller->at ? stray_return : none};
}

std::string note_text(frame_note note) {
  using enum frame_note::type;
  if (note.kind == handler)
    return "(" + (note.signal != 0 ? signal_text(note.signal) : "signal") + " handler)";
  if (note.kind == tail_call) return "(tail call)";
  return note.kind == stray_return ? "(reached by a return)" : "";
}

std::vector<shown_frame> frames_to_show(const diagnosis& found) {
  const std::span<const backtrace_frame* const> stack = found.stack();
  const clue* stray = found.find(found.kind() == cause_kind::bad_return ? clue_role::bad_branch
                                                                        : clue_role::stray_return);
  std::vector<shown_frame> shown;
  shown.reserve(stack.size());
  for (std::size_t index = 0; index < stack.size(); ++index) {
    const backtrace_frame& frame = *stack[index];
    if (index > 0 && frame.is_stub) continue;
    if (shown.size() >= tail_callers_shown && stack[index - 1]->origin == frame_origin::tail_call &&
        found.code().source_frames(*frame.at).empty())
      continue;
    shown.push_back(
        {frame.at, note_on(frame, index + 1 < stack.size() ? stack[index + 1] : nullptr, stray)});
  }
  return shown;
}

frame_cycle first_cycle(std::span<const shown_frame> frames) {
  for (std::size_t length = 1; length <= longest_cycle && 2 * length <= frames.size(); ++length) {
    const auto differs = std::ranges::mismatch(frames, frames.subspan(length)).in2;
    const std::size_t repeats = static_cast<std::size_t>(differs - frames.begin()) / length;
    if (repeats >= (length == 1 ? 2 : 3)) return {frames.first(length), repeats};
  }
  return {frames.first(1)};
}

class stack_table {
 public:
  stack_table(const diagnosis& found, output& out)
      : found_(found), code_(found.code()), rows_(out, 1) {}

  void add(const frame_cycle& cycle) {
    const std::size_t first = number_;
    const bool is_one_frame = cycle.frames.size() == 1;
    for (const shown_frame& frame : cycle.frames)
      add(*frame.at, is_one_frame && cycle.repeats > 1 ? fmt::format("x {}", cycle.repeats)
                                                       : note_text(frame.note));
    if (!is_one_frame)
      add_remark(fmt::format("#{} to #{} x {}", first, number_ - 1, cycle.repeats));
    number_ += (number_ - first) * (cycle.repeats - 1);
  }

  void skip(std::span<const frame_cycle> cycles) {
    std::size_t count = 0;
    for (const frame_cycle& cycle : cycles) count += cycle.frames.size() * cycle.repeats;
    add_remark(count_text(count, "more frame") + "; --format json has all");
    number_ += count;
  }

 private:
  void add(const place& at, const std::string& note) {
    const place* where = &at;
    std::string mark = where->ambiguous ? " [ambiguous]" : "";
    if (!where->mapping) {
      const auto gone =
          code_.find_unloaded(found_.thread().id, found_.steps().range().total, where->address);
      mark = gone ? " [unloaded]" : " [no code]";
      if (gone) where = gone->was;
    }
    const auto frames = code_.source_frames(*where);
    for (std::size_t index = 0; index + 1 < frames.size(); ++index)
      add_row(name_text(frames[index].function), line_text(frames[index]), "(inlined)");
    add_row(function_text(*where) + mark,
            !frames.empty()   ? line_text(frames.back())
            : where->function ? offset_text(*where)
                              : "",
            note);
  }

  void add_row(std::string function, std::string location, std::string note) {
    rows_.add({{fmt::format("#{}", number_++), style::faint},
               {std::move(function), style::function},
               {std::move(location), style::location},
               {std::move(note)}});
  }

  void add_remark(const std::string& text) { rows_.add({{}, {"... " + text, style::faint}}); }

  const diagnosis& found_;
  resolver& code_;
  table rows_;
  std::size_t number_ = 0;
};

// "raise < abort < on_crash (SIGSEGV handler)". Each function is named once, which keeps the line
// short even if a handler has recursed.
std::string machinery_text(const diagnosis& found) {
  std::vector<std::string> names;
  const auto add = [&names](const std::string& name) {
    if (names.size() < innermost_shown && std::ranges::count(names, name) == 0)
      names.push_back(name);
  };
  for (const backtrace_frame* frame : found.machinery()) {
    if (frame->is_stub) continue;
    const auto inlined = found.code().source_frames(*frame->at);
    for (std::size_t index = 0; index + 1 < inlined.size(); ++index)
      add(name_text(inlined[index].function));
    const std::string note = note_text(note_on(*frame, nullptr, nullptr));
    add(function_text(*frame->at) + (note.empty() ? "" : " " + note));
  }
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : " < ") + name;
  return text;
}

}  // namespace

void print_stack(const diagnosis& found, output& out) {
  const bool is_unwound = std::ranges::any_of(found.stack(), &backtrace_frame::is_unwound);
  out.line(is_unwound ? "Call stack:" : "Call stack, rebuilt from the history:", style::heading);
  if (!found.machinery().empty()) out.line("  ended in " + machinery_text(found), style::faint);

  const std::vector<shown_frame> frames = frames_to_show(found);
  std::vector<frame_cycle> all;
  for (std::span<const shown_frame> rest = frames; !rest.empty();) {
    all.push_back(first_cycle(rest));
    rest = rest.subspan(all.back().frames.size() * all.back().repeats);
  }
  {
    std::span<const frame_cycle> cycles = all;
    stack_table rows(found, out);
    if (cycles.size() > innermost_shown + outermost_shown + 1) {
      for (const frame_cycle& cycle : cycles.first(innermost_shown)) rows.add(cycle);
      rows.skip(cycles.subspan(innermost_shown, cycles.size() - innermost_shown - outermost_shown));
      cycles = cycles.last(outermost_shown);
    }
    for (const frame_cycle& cycle : cycles) rows.add(cycle);
  }
  if (!found.is_stack_complete())
    out.line("  (the trace does not hold the calls that led there)", style::faint);
}

}  // namespace bts::tool
