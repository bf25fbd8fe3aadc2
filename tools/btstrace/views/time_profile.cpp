// SPDX-License-Identifier: MIT
#include "views/time_profile.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include <bts/durations.hpp>
#include <bts/escape.hpp>

#include "views/time_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// Rebuilding the stacks of more would make `profile` several times slower, and by many seconds.
constexpr std::uint64_t most_records_with_callees = 1 << 24;

struct timed_function {
  std::uint64_t own_ns = 0;
  std::uint64_t with_callees_ns = 0;
  const module_info* module = nullptr;
  const function_info* function = nullptr;
};

void print_time_heading(std::string_view activity, std::size_t rows, std::uint64_t top,
                        output& out) {
  out.line();
  out.line(fmt::format("Time {}{}", activity,
                       rows > top ? fmt::format(" (the longest {} of {})", top, rows) : ""),
           style::heading);
}

// A wait is nearly always in the C library, so this has the program's own callers.
void print_system_call_table(view_context& view, std::span<const thread_id> threads,
                             std::uint64_t top) {
  std::vector<std::pair<std::string, syscall_total>> totals;
  for_each_caller_total(view.code, threads, [&](const caller_total& each) {
    totals.emplace_back(each.caller ? place_text(view.code, *each.caller, each.inline_depth) : "",
                        each.total);
  });
  if (totals.empty()) return;
  print_time_heading("in system calls", totals.size(), top, view.out);
  totals.resize(std::min<std::uint64_t>(totals.size(), top));
  table rows(view.out, 3);
  rows.add({{"waiting", style::faint},
            {"longest", style::faint},
            {"calls", style::faint},
            {"system call", style::faint},
            {"caller", style::faint}});
  for (const auto& [caller, total] : totals)
    rows.add({{duration_text(total.time_ns)},
              {duration_text(total.longest_ns)},
              {std::to_string(total.calls)},
              {system_call_text(total.number, total.is_32_bit), style::call},
              {caller, style::function}});
}

void print_time_table(std::string_view activity, std::vector<timed_function> functions,
                      std::uint64_t whole_ns, bool has_callees, std::uint64_t top, output& out) {
  if (functions.empty()) return;
  std::ranges::stable_sort(functions, std::greater(), [](const timed_function& each) {
    return std::pair(each.own_ns, each.with_callees_ns);
  });
  print_time_heading(activity, functions.size(), top, out);
  functions.resize(std::min<std::uint64_t>(functions.size(), top));
  table rows(out, has_callees ? 3 : 2);
  const auto add = [&](std::vector<cell> row) {
    if (!has_callees) row.erase(row.begin() + 2);
    rows.add(std::move(row));
  };
  add({{std::string(activity), style::faint},
       {"%", style::faint},
       {"with callees", style::faint},
       {"function", style::faint},
       {"file", style::faint}});
  for (const timed_function& each : functions) {
    const double percent = 100.0 * static_cast<double>(each.own_ns) /
                           static_cast<double>(std::max<std::uint64_t>(whole_ns, 1));
    add({{duration_text(each.own_ns)},
         {fmt::format("{:.1f}", percent), style::faint},
         {duration_text(each.with_callees_ns)},
         {each.function ? name_text(each.function->signature) : "?", style::function},
         {each.module ? printable(each.module->name) : "", style::location}});
  }
}

}  // namespace

void print_time_profile(view_context& view, std::uint64_t top) {
  view.out.line();
  if (!first_time(view.file))
    return view.out.line(fmt::format("There are no times: {}.", no_times_text), style::faint);

  std::vector<thread_id> threads;
  std::uint64_t records = 0;
  for (const thread_info& thread : view.threads) {
    threads.push_back(thread.id);
    records += view.file.records(thread.id).size();
  }
  const bool has_callees = records <= most_records_with_callees;
  time_spent whole;
  std::vector<function_time> functions;
  for_each_function_time(view.code, threads,
                         has_callees ? time_scope::with_callees : time_scope::own,
                         [&](const function_time& each) {
                           whole += each.own;
                           functions.push_back(each);
                         });
  std::vector<timed_function> running;
  std::vector<timed_function> waiting;
  for (const auto& [module, function, own, all] : functions) {
    if (own.running_ns > 0) running.push_back({own.running_ns, all.running_ns, module, function});
    if (own.waiting_ns() > 0 || all.waiting_ns() > 0)
      waiting.push_back({own.waiting_ns(), all.waiting_ns(), module, function});
  }

  view.out.line("The threads took " + activities_text(whole), style::heading);
  view.out.line(exactness_text(view.file, view.threads), style::faint);
  if (!has_callees)
    view.out.line("For so long a trace, only 'calls' gives the times with callees.", style::faint);
  print_time_table("running", std::move(running), whole.running_ns, has_callees, top, view.out);
  print_time_table("waiting", std::move(waiting), whole.waiting_ns(), has_callees, top, view.out);
  if (has_callees) print_system_call_table(view, threads, top);
}

}  // namespace bts::tool
