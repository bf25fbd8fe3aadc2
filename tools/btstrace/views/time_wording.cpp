// SPDX-License-Identifier: MIT
#include "views/time_wording.hpp"

#include <algorithm>
#include <functional>
#include <vector>

#include <fmt/core.h>

#include "views/json_fields.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// A breakdown leaves out what took less than this part of the whole.
constexpr std::uint64_t least_part_shown = 50;
constexpr std::size_t breakdown_levels = 8;
constexpr std::size_t system_calls_shown = 8;

bool is_rough(std::uint64_t time_ns, std::uint64_t doubt_ns) {
  return doubt_ns > time_ns / 10;
}

// The callees that are worth a row, the slowest first.
std::vector<const call_node*> main_callees(const call_node& node, const call_node& top) {
  std::vector<const call_node*> callees;
  if (node.depth - top.depth >= breakdown_levels) return callees;
  for (const call_node* callee : node.children)
    if (callee->time.total_ns() > top.time.total_ns() / least_part_shown) callees.push_back(callee);
  std::ranges::stable_sort(callees, std::greater(),
                           [](const call_node* callee) { return callee->time.total_ns(); });
  return callees;
}

void add_callee_rows(resolver& code, thread_id thread, const call_node& node, const call_node& top,
                     table& rows) {
  const std::uint64_t total = node.time.total_ns();
  const bool is_counted = node.entry && node.origin != frame_origin::inferred;
  rows.add({{(is_rough(total, node.doubt_ns) ? "~" : "") + duration_text(total)},
            {duration_text(node.time.running_ns)},
            {duration_text(node.time.waiting_ns())},
            {is_counted ? std::to_string(node.calls) : ""},
            {std::string(2 * (node.depth - top.depth), ' ') +
                 (node.entry ? entry_text(code, thread, node.first_call, *node.entry) : "in all"),
             style::function}});
  for (const call_node* callee : main_callees(node, top))
    add_callee_rows(code, thread, *callee, top, rows);
}

void add_heads(table& rows, std::initializer_list<const char*> names) {
  std::vector<cell> heads;
  for (const char* name : names) heads.push_back({name, style::faint});
  rows.add(std::move(heads));
}

json_fields callee_fields(const call_node& node, const call_node& top) {
  json_fields fields;
  if (node.entry && node.entry->function) fields.text("function", node.entry->function->name);
  if (node.entry && node.origin != frame_origin::inferred) fields.number("calls", node.calls);
  fields.number("duration_ns", node.time.total_ns()).number("running_ns", node.time.running_ns);
  fields.number("waiting_ns", node.time.waiting_ns()).number("doubt_ns", node.doubt_ns);
  fields.raw("callees", json_array(main_callees(node, top), [&](const call_node* callee) {
               return callee_fields(*callee, top).object();
             }));
  return fields;
}

}  // namespace

std::string duration_text(std::uint64_t ns) {
  if (ns < 1000) return ns == 0 ? "0" : fmt::format("{} ns", ns);
  double value = static_cast<double>(ns) / 1000;
  std::string_view unit = "us";
  for (const std::string_view larger : {"ms", "s"}) {
    if (value < 999.5) break;
    value /= 1000;
    unit = larger;
  }
  return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
}

std::string clock_text(std::uint64_t time_ns, std::uint64_t origin_ns) {
  const std::uint64_t us = (std::max(time_ns, origin_ns) - origin_ns) / 1000;
  return fmt::format("{}.{:06}", us / 1'000'000, us % 1'000'000);
}

std::string time_text(const time_spent& time, std::uint64_t doubt_ns) {
  const std::string total =
      (is_rough(time.total_ns(), doubt_ns) ? "~" : "") + duration_text(time.total_ns());
  if (time.waiting_ns() == 0) return total + " running";
  return fmt::format("{} ({} running, {} waiting)", total, duration_text(time.running_ns),
                     duration_text(time.waiting_ns()));
}

std::string activities_text(const time_spent& time) {
  std::string text = duration_text(time.total_ns()) + ": " + duration_text(time.running_ns);
  text += " running";
  if (time.system_call_ns > 0)
    text += ", " + duration_text(time.system_call_ns) + " in system calls";
  if (time.stopped_ns > 0) text += ", " + duration_text(time.stopped_ns) + " stopped";
  if (time.stalled_ns > 0) text += ", " + duration_text(time.stalled_ns) + " stalled";
  return text;
}

std::string interpolation_text(std::uint64_t longest_unmarked_ns) {
  return "Times between marks are interpolated, and off by " + duration_text(longest_unmarked_ns) +
         " at most.";
}

std::string exactness_text(const trace& source, std::span<const thread_info> threads) {
  std::uint64_t longest = 0;
  for (const thread_info& thread : threads)
    longest = std::max(longest, longest_unmarked_ns(source, thread.id));
  return interpolation_text(longest);
}

void print_breakdown(resolver& code, thread_id thread, const time_breakdown& found, output& out) {
  const call_node& top = found.top();
  if (top.time.total_ns() == 0)
    return out.line("The trace does not show where the time went.", style::faint);
  out.line((found.is_whole() ? "Where the time went, of " : "Where the time went, of the last ") +
               activities_text(top.time),
           style::heading);
  {
    table rows(out, 4);
    add_heads(rows, {"time", "running", "waiting", "calls", "function"});
    add_callee_rows(code, thread, top, top, rows);
  }
  if (const auto totals = found.system_calls(); !totals.empty()) {
    out.line();
    table rows(out, 4);
    add_heads(rows, {"time", "longest", "calls", "failed", "system call"});
    for (const syscall_total* total : totals.first(std::min(totals.size(), system_calls_shown)))
      rows.add({{duration_text(total->time_ns)},
                {duration_text(total->longest_ns)},
                {std::to_string(total->calls)},
                {total->failures > 0 ? std::to_string(total->failures) : ""},
                {system_call_text(total->number, total->is_32_bit), style::function}});
  }
  out.line("  " + interpolation_text(found.longest_unmarked_ns()), style::faint);
  if (!found.is_whole())
    out.line("  The earlier part is no longer in the ring; 'record --last N' keeps more.",
             style::faint);
}

std::string breakdown_json(const time_breakdown& found) {
  const auto encode = [](const syscall_total* total) {
    return json_fields()
        .text("name", system_call_text(total->number, total->is_32_bit))
        .number("calls", total->calls)
        .number("failures", total->failures)
        .number("duration_ns", total->time_ns)
        .number("longest_ns", total->longest_ns)
        .object();
  };
  return callee_fields(found.top(), found.top())
      .flag("whole", found.is_whole())
      .raw("system_calls", json_array(found.system_calls(), encode))
      .object();
}

}  // namespace bts::tool
