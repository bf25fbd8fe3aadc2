// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <bts/verify.hpp>

#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

std::string exact_text(resolver& code, const place& where) {
  if (!where.mapping) return address_text(where.address);
  return fmt::format("{:#x}  {}  {}", where.address, offset_text(where), place_text(code, where));
}

std::string_view break_text(break_reason reason) {
  switch (reason) {
    case break_reason::backwards:
      return "the line ends before it starts";
    case break_reason::passed_branch:
      return "the line runs through an instruction that never falls through";
    case break_reason::off_boundary:
      return "the line ends inside an instruction";
    case break_reason::bad_instruction:
      return "the line runs through bytes that are no instruction";
    case break_reason::no_code:
      return "the line runs where no code was mapped";
    case break_reason::not_a_branch:
      return "the record's source is no branch instruction";
    case break_reason::wrong_kind:
      return "the instruction is a branch of another kind than the record says";
    case break_reason::wrong_target:
      return "the instruction leads elsewhere than the record says";
  }
  return {};
}

void print_break(view_context& view, const thread_info& thread, const continuity_break& found) {
  view.out.line(fmt::format("break in {} {} record {}: {}", thread_text(thread),
                            found.target ? "at" : "at the event before", found.sequence,
                            break_text(found.reason)),
                style::alarm);
  table lines(view.out, 0);
  lines.add({{"line from"}, {exact_text(view.code, *found.start)}});
  lines.add({{found.target ? "branch at" : "event at"}, {exact_text(view.code, *found.end)}});
  if (found.target) lines.add({{"branch to"}, {exact_text(view.code, *found.target)}});
  if (found.at != found.end)
    lines.add({{found.reason == break_reason::wrong_target ? "leads to" : "fails at"},
               {exact_text(view.code, *found.at)}});
}

class verify_command final : public view_command {
  void declare_own(option_list& options) override {
    options.flag("--strict", strict_, "Fail also on gaps, and on branches that can't be checked");
    options.size("--max-breaks", max_breaks_, "Describe at most N breaks (10)");
  }

  int print(view_context& view) override {
    verification sum;
    for (const thread_info& thread : view.threads) {
      const std::uint64_t room = *max_breaks_ - std::min(*max_breaks_, sum.break_count);
      const verification found = verify(view.code, thread.id, room);
      for (const continuity_break& each : found.breaks) print_break(view, thread, each);
      sum.branches += found.branches;
      sum.without_code += found.without_code;
      sum.ambiguous += found.ambiguous;
      sum.gaps += found.gaps;
      sum.break_count += found.break_count;
    }
    return print_summary(view, sum) ? 0 : 1;
  }

  // Returns whether the trace passes.
  bool print_summary(view_context& view, const verification& sum) const {
    const std::uint64_t unchecked = sum.without_code + sum.ambiguous;
    const bool is_damaged = !view.file.damage().empty();
    const bool is_whole = unchecked == 0 && sum.gaps == 0 && view.file.run().failures.empty();
    const bool saw_nothing = unchecked > 0 && unchecked == sum.branches;
    const bool passes =
        sum.break_count == 0 && !is_damaged && !saw_nothing && (is_whole || !strict_);

    std::string text = fmt::format("{}: checked {} in {}, found {}", passes ? "ok" : "failed",
                                   count_text(sum.branches - unchecked, "branch", "branches"),
                                   count_text(view.threads.size(), "thread"),
                                   count_text(sum.break_count, "break"));
    if (sum.gaps > 0) text += "; the trace marks " + count_text(sum.gaps, "gap");
    if (sum.without_code > 0)
      text += fmt::format("; {} not checked for want of their code", sum.without_code);
    if (sum.ambiguous > 0)
      text += fmt::format("; {} not checked since their code is ambiguous", sum.ambiguous);
    if (is_damaged) text += "; the file is damaged";
    view.out.line(text, passes ? style::plain : style::alarm);
    return passes;
  }

  bool strict_ = false;
  std::optional<std::uint64_t> max_breaks_ = 10;
};

const registration<verify_command> register_verify("verify",
                                                   "Check a trace against the code that ran");

}  // namespace
}  // namespace bts::tool
