// SPDX-License-Identifier: MIT
#include "views/bystander_printer.hpp"

#include <string>

#include <fmt/core.h>

#include "views/time_wording.hpp"
#include "views/wait_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

constexpr std::size_t most_bystanders_with_steps = 3;

std::string doing_text(const bystander& other, const thread_wait* wait) {
  if (!other.call) return wait ? "was waiting " + awaited_text(*wait) : "was running";
  return fmt::format("had waited {} {}", duration_text(other.time_in_call_ns),
                     wait ? awaited_text(*wait)
                          : "in " + system_call_text(other.call->number, other.call->is_32_bit));
}

std::string position_text(const diagnosis& position) {
  const clue* where = position.find(clue_role::culprit);
  if (!where) where = position.find(clue_role::position);
  return where ? ", in " + place_text(position.code(), *where->at, where->inline_depth) : "";
}

std::string moment_text(const bystander& other) {
  switch (other.moment) {
    case bystander_moment::at_crash:
      return "its steps up to the crash, give or take " + duration_text(other.distance_ns) + ":";
    case bystander_moment::at_end:
      return fmt::format(
          "it ran on for {}, and overwrote its steps up to the crash ('record --last N' keeps "
          "more); its last:",
          duration_text(other.distance_ns));
    default:
      return fmt::format("its last steps, which may come after the crash ({}):", no_times_text);
  }
}

}  // namespace

void print_bystanders(const report& found, std::uint64_t rows, output& out) {
  if (found.bystanders.empty()) return;
  out.line();
  out.line("The other threads, just before:", style::heading);
  std::size_t shown = 0;
  for (const auto& other : found.bystanders) {
    if (!other->position) break;
    const thread_wait* wait = found.wait_of(*other);
    out.line("  " + thread_text(other->thread) + " " + doing_text(*other, wait) +
             position_text(*other->position));
    const bool has_steps = ++shown <= most_bystanders_with_steps && rows > 0;
    // One that has only just gone to sleep may have done the harm first.
    constexpr std::uint64_t recent_ns = 250'000'000;
    const bool was_at_work =
        other->call && other->time_in_call_ns < recent_ns && !other->last_called.empty();
    if ((other->call || wait) && !was_at_work) continue;
    std::string callees;
    for (const place* entry : other->last_called)
      callees += (callees.empty() ? "" : ", ") + function_text(*entry);
    if (!callees.empty()) out.line("    its last calls, the latest first: " + callees);
    if (!has_steps || other->position->steps().records().empty()) continue;
    out.line("    " + moment_text(*other), style::faint);
    print_last_steps(*other->position, found.source.records(other->thread.id).range().total, rows,
                     out);
  }
  if (shown < found.bystanders.size())
    out.line("  and " + count_text(found.bystanders.size() - shown, "more thread") +
                 "; see --all-threads",
             style::faint);
}

}  // namespace bts::tool
