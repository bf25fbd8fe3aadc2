// SPDX-License-Identifier: MIT
#include "views/step_printer.hpp"

#include <fmt/core.h>

#include "views/wording.hpp"

namespace bts::tool {
namespace {

style style_of(branch_kind kind) {
  if (kind == branch_kind::call || kind == branch_kind::indirect_call) return style::call;
  return kind == branch_kind::ret ? style::ret : style::plain;
}

// How far back a branch goes within its function; nothing if it can't close a loop.
std::optional<std::uint64_t> reach_back(const resolved_branch& taken) {
  if (style_of(taken.kind) != style::plain || taken.from->function != taken.to->function ||
      taken.to->address > taken.from->address)
    return std::nullopt;
  return taken.from->address - taken.to->address;
}

const resolved_branch& closing_branch(const folded_step& loop) {
  const resolved_branch* best = &loop.taken;
  std::optional<std::uint64_t> furthest;
  for (const auto& step : loop.body) {
    if (!step->body.empty() || reach_back(step->taken) <= furthest) continue;
    best = &step->taken;
    furthest = reach_back(step->taken);
  }
  return *best;
}

std::string source_function_text(resolver& code, const place& where) {
  if (!where.function) return "?";
  const auto frames = code.source_frames(where);
  if (frames.size() < 2) return function_text(where);
  return name_text(frames[0].function) + " [in " + function_text(where) + "]";
}

}  // namespace

step_printer::step_printer(resolver& code, thread_id thread, sequence_range range,
                           step_layout layout, output& out)
    : code_(code),
      thread_(thread),
      range_(range),
      layout_(layout),
      table_(own_table_.emplace(out, 1)),
      loops_([this](const folded_step& step) { print(step, 0); }) {}

step_printer::step_printer(resolver& code, thread_id thread, sequence_range range,
                           step_layout layout, table& shared,
                           std::function<std::vector<cell>()> lead)
    : code_(code),
      thread_(thread),
      range_(range),
      layout_(layout),
      table_(shared),
      lead_(std::move(lead)),
      loops_([this](const folded_step& step) { print(step, 0); }) {}

void step_printer::add_row(std::vector<cell> row) {
  if (lead_) {
    const std::vector<cell> first = lead_();
    row.insert(row.begin(), first.begin(), first.end());
  }
  table_.add(std::move(row));
}

void step_printer::add_branch(const resolved_branch& taken) {
  flush_gaps();
  if (layout_.folds_loops)
    loops_.add(taken);
  else
    print({.taken = taken}, 0);
}

void step_printer::add_record(sequence_number sequence, const record& entry) {
  if (entry.is_branch()) return add_branch(code_.resolve(thread_, sequence, *entry.as_branch()));
  if (!entry.as_gap()) return add_note(sequence, record_text(entry), style::faint);
  if (gaps_.count == 0 || gaps_.entry != entry) {
    flush();
    gaps_ = {sequence, entry};
  }
  ++gaps_.count;
}

void step_printer::add_event(const event& happened) {
  const bool is_signal = std::holds_alternative<signal_delivered>(happened.what);
  add_note(std::nullopt, event_text(code_, thread_, happened),
           is_signal ? style::alarm : style::event);
}

void step_printer::add_note(std::optional<sequence_number> sequence, std::string text, style look) {
  flush();
  if (is_full()) return;
  ++rows_;
  add_row({index_cell(sequence), {"-- " + std::move(text), look}});
}

void step_printer::flush() {
  flush_gaps();
  loops_.flush();
}

void step_printer::flush_gaps() {
  if (gaps_.count == 0) return;
  const auto [sequence, entry, count] = std::exchange(gaps_, {});
  add_note(sequence, record_text(entry) + (count > 1 ? fmt::format(" ({} records)", count) : ""),
           style::alarm);
}

void step_printer::print(const folded_step& step, std::size_t depth) {
  const resolved_branch& taken = step.taken;
  const cell kind{std::string(kind_text(taken.kind)), style_of(taken.kind)};
  if (step.body.empty()) return print_row(taken, depth, kind, {target_text(taken)});

  const bool is_one_branch = step.body.size() == 1 && step.body[0]->body.empty();
  if (is_one_branch && !reach_back(taken))  // A recursion, or the returns from one.
    return print_row(taken, depth, kind, {target_text(taken) + " " + repeats_text(step, depth)});

  resolved_branch closing = closing_branch(step);
  closing.sequence = taken.sequence;
  print_row(closing, depth, {"loop", style::loop}, {repeats_text(step, depth), style::loop});
  if (is_one_branch) return;
  for (const auto& inner : step.body) print(*inner, depth + 1);
}

void step_printer::print_row(const resolved_branch& taken, std::size_t depth, cell kind,
                             cell outcome) {
  if (is_full()) return;
  ++rows_;
  for (std::size_t level = 0; level < depth; ++level) kind.text.insert(0, "| ");
  if (taken.from->ambiguous || taken.to->ambiguous) outcome.text += " [ambiguous]";
  if (!taken.to->mapping) outcome.look = style::alarm;

  std::vector<cell> row;
  row.push_back(index_cell(depth == 0 ? std::optional(taken.sequence) : std::nullopt));
  row.push_back(std::move(kind));
  if (layout_.shows_addresses)
    row.push_back({fmt::format("{:#x} -> {:#x}", taken.from->address, taken.to->address)});
  row.push_back({source_function_text(code_, *taken.from), style::function});
  row.push_back({location_text(code_, *taken.from), style::location});
  row.push_back(std::move(outcome));
  add_row(std::move(row));
}

std::string step_printer::target_text(const resolved_branch& taken) {
  const place& target = *taken.to;
  if (!target.mapping) return "-> " + entry_text(code_, thread_, taken.sequence, target);
  const bool stays =
      target.function == taken.from->function && style_of(taken.kind) == style::plain;
  if (!stays && target.function && target.function_offset == 0)
    return "-> " + function_text(target) + (is_tail_call(taken) ? " (tail call)" : "");
  if (stays || !target.function || !target.function->has_name())
    return "-> " + location_text(code_, target);
  return "-> " + function_text(target) + " (" + location_text(code_, target) + ")";
}

std::string step_printer::repeats_text(const folded_step& loop, std::size_t depth) const {
  const std::uint64_t branches = loop.branches;
  const sequence_number oldest = loop.taken.sequence - (layout_.oldest_first ? 0 : branches - 1);
  const bool began_earlier =
      depth == 0 && range_.oldest > 0 && oldest - range_.oldest < branches / loop.repeats;
  return fmt::format("x {}{}", loop.repeats, began_earlier ? " or more" : "");
}

cell step_printer::index_cell(std::optional<sequence_number> sequence) const {
  return {sequence ? std::to_string(range_.total - 1 - *sequence) : "", style::faint};
}

}  // namespace bts::tool
