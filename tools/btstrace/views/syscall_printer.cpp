// SPDX-License-Identifier: MIT
#include "views/syscall_printer.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include <bts/durations.hpp>

#include "views/jsonl_printer.hpp"
#include "views/time_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

struct listed_syscall {
  const thread_info* thread = nullptr;
  located_syscall found;
};
using syscall_list = std::deque<listed_syscall>;

// The end of the thread, as far back as it takes to hold `count` system calls.
sequence_range range_of_last(const trace& source, thread_id thread, std::uint64_t count) {
  const thread_times times = times_of(source, thread);
  const sequence_range held = source.records(thread).range();
  std::uint64_t reach = 1 << 12;
  while (reach < held.size() &&
         times.system_calls({held.total - reach, all_sequences.total}).size() < count)
    reach *= 4;
  return {held.total - std::min(reach, held.size()), all_sequences.total};
}

syscall_list choose_system_calls(view_context& view, const thread_info& thread,
                                 const syscall_listing& listing) {
  syscall_list chosen;
  const sequence_range range = listing.last && !listing.keeps_caller
                                   ? range_of_last(view.file, thread.id, *listing.last)
                                   : all_sequences;
  for_each_system_call(view.code, thread.id, range, [&](const located_syscall& found) {
    if (listing.keeps_caller && !(found.caller && listing.keeps_caller(*found.caller))) return;
    chosen.push_back({&thread, found});
    if (chosen.size() > listing.last.value_or(UINT64_MAX)) chosen.pop_front();
  });
  return chosen;
}

cell result_cell(const timed_syscall& call) {
  if (!call.has_returned) return {"has not returned", style::event};
  if (was_cut_short(call)) return {"interrupted", style::event};
  if (const int error = error_of(call)) return {"= -1 " + errno_text(error), style::alarm};
  const bool is_address = call.result > INT32_MAX;
  return {"= " + (is_address ? address_text(call.result) : std::to_string(call.result))};
}

std::string call_text(const located_syscall& found, bool shows_arguments) {
  const timed_syscall& call = found.call;
  std::string text = system_call_text(call.number, call.is_32_bit);
  if (!shows_arguments)
    return found.descriptor ? fmt::format("{} fd {}", text, *found.descriptor) : text;
  for (const std::uint64_t& argument : call.arguments)
    text += (&argument == call.arguments.data() ? "(" : ", ") + address_text(argument);
  return text + ")";
}

void print_syscall_rows(view_context& view, const syscall_list& calls,
                        const syscall_listing& listing, std::uint64_t origin_ns) {
  table rows(view.out, listing.merges ? 3 : 2);
  for (const auto& [thread, found] : calls) {
    if (view.out.failed()) return;
    std::vector<cell> row{
        {clock_text(found.call.start_ns, origin_ns), style::faint},
        {duration_text(found.call.end_ns - found.call.start_ns)},
        {call_text(found, listing.shows_arguments), style::call},
        result_cell(found.call),
        {found.caller ? place_text(view.code, *found.caller, found.inline_depth) : "",
         style::location}};
    if (listing.merges) row.insert(row.begin() + 1, {std::to_string(thread->tid), style::heading});
    rows.add(std::move(row));
  }
}

void print_syscall_lines(view_context& view, const syscall_list& calls) {
  std::map<thread_id, jsonl_printer> printers;
  for (const auto& [thread, found] : calls) {
    if (view.out.failed()) return;
    printers.try_emplace(thread->id, view.code, *thread, view.out)
        .first->second.add_system_call(found);
  }
}

}  // namespace

void print_system_calls(view_context& view, const syscall_listing& listing) {
  const std::uint64_t origin_ns = first_time(view.file).value_or(0);
  const auto print = [&](syscall_list& calls) {
    if (!listing.oldest_first) std::ranges::reverse(calls);
    if (listing.as_jsonl)
      print_syscall_lines(view, calls);
    else
      print_syscall_rows(view, calls, listing, origin_ns);
  };
  syscall_list merged;
  for (const thread_info& thread : view.threads) {
    syscall_list calls = choose_system_calls(view, thread, listing);
    if (!listing.as_jsonl) {
      if (!listing.merges && &thread != &view.threads.front()) view.out.line();
      const bool has_wrapped = view.file.records(thread.id).range().oldest > 0;
      view.out.line(fmt::format("{}: {}{}, {} first", thread_text(thread),
                                count_text(calls.size(), "system call"),
                                has_wrapped ? " since its oldest record" : "",
                                listing.oldest_first ? "oldest" : "newest"),
                    style::heading);
    }
    if (listing.merges)
      merged.insert(merged.end(), calls.begin(), calls.end());
    else
      print(calls);
  }
  std::ranges::stable_sort(merged, {},
                           [](const listed_syscall& each) { return each.found.call.start_ns; });
  print(merged);
}

}  // namespace bts::tool
