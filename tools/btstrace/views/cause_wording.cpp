// SPDX-License-Identifier: MIT
#include "views/cause_wording.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>

#include <bts/escape.hpp>

#include "views/wording.hpp"

namespace bts::tool {
namespace {

constexpr std::size_t failed_calls_shown = 4;
constexpr std::string_view too_early = "before the history begins";

std::string_view verb_of(branch_kind kind) {
  if (kind == branch_kind::call || kind == branch_kind::indirect_call) return "called";
  return kind == branch_kind::ret ? "returned to" : "jumped to";
}

class cause_writer {
 public:
  explicit cause_writer(const diagnosis& found) : found_(found), code_(found.code()) {}

  [[nodiscard]] std::string headline() const {
    const clue* position = found_.find(clue_role::position);
    const std::string where = position ? " in " + at(*position) : "";
    if (found_.signal() != 0)
      return fmt::format("{} in thread {}: {}", signal_text(found_.signal()), found_.thread().tid,
                         signal_headline(where));
    const thread_ended* end = found_.end();
    return thread_text(found_.thread()) + " " +
           (end && !end->detached ? wait_status_text(end->wait_status) : "was last seen") +
           (found_.machinery().empty() ? where : "");
  }

  std::vector<std::string> details() {
    describe_bad_branch();
    if (const clue* culprit = found_.find(clue_role::culprit))
      describe_culprit(*culprit);
    else if (const clue* told = found_.find(clue_role::printed_culprit))
      lines_.push_back(fmt::format("{} ({}) panicked, by the backtrace that was printed",
                                   name_text(told->printed.function), line_text(told->printed)));
    else if (found_.kind() >= cause_kind::abort)
      lines_.push_back(fmt::format(
          "the cause is '{}', but the stack has none of the program's code", name(found_.kind())));
    if (const clue* caller = found_.find(clue_role::own_caller))
      lines_.push_back("reached from " + at(*caller));
    if (const clue* stray = found_.find(clue_role::stray_return))
      lines_.push_back("before that, " + return_text(*stray, clue_role::stray_caller));
    if (const clue* handler = found_.find(clue_role::handler)) describe_handler(*handler);
    if (const clue* returned = found_.find(clue_role::main_return))
      lines_.push_back(returned->at ? at(*returned) + " returned that status"
                                    : fmt::format("main returned that status {}", too_early));
    describe_exception();
    describe_failed_calls();
    return std::move(lines_);
  }

 private:
  [[nodiscard]] std::string at(const clue& fact) const {
    return place_text(code_, *fact.at, fact.inline_depth);
  }

  [[nodiscard]] std::string call_text(const clue& fact) const {
    const std::string callee = function_text(*fact.target);
    return at(fact) + " called " + callee.substr(0, callee.rfind("@plt"));
  }

  [[nodiscard]] std::string bad_target_text() const {
    const std::uint64_t address = found_.address().value_or(0);
    if (address == 0) return "NULL";
    const address_state state = found_.state_of_address();
    return (state == address_state::non_canonical ? "non-canonical "
            : state == address_state::forbidden   ? "non-executable "
                                                  : "unmapped ") +
           address_text(address);
  }

  [[nodiscard]] std::string signal_headline(const std::string& where) const {
    if (const clue* bad = found_.find(clue_role::bad_branch))
      return fmt::format("{} {}", verb_of(bad->kind), bad_target_text());
    const std::string address = address_text(found_.address().value_or(0));
    switch (found_.kind()) {
      case cause_kind::null_access:
        return "access to " + address + ", through a NULL pointer," + where;
      case cause_kind::bad_access:
      case cause_kind::unloaded_code:
        return (found_.state_of_address() == address_state::forbidden ? "forbidden access to "
                                                                      : "access to unmapped ") +
               address + where;
      case cause_kind::stack_overflow:
        return "stack overflow" + where;
      case cause_kind::bus_error:
        return "bus error at " + address + where;
      case cause_kind::protection_fault:
        return "general protection fault" + where;
      case cause_kind::illegal_instruction:
        return "illegal instruction" + where;
      case cause_kind::division_error:
        return "division by zero or overflow" + where;
      case cause_kind::arithmetic_error:
        return "arithmetic error" + where;
      case cause_kind::signal:
        return "arrived" + where;
      default:
        return "the program aborted";
    }
  }

  [[nodiscard]] std::string caller_text(clue_role role) const {
    const clue* caller = found_.find(role);
    if (!caller || !caller->at) return fmt::format("it was called {}", too_early);
    if (caller->signal != 0) return "it was handling " + signal_text(caller->signal);
    return "its caller was " + at(*caller);
  }

  [[nodiscard]] std::string return_text(const clue& taken, clue_role caller) const {
    const place& target = *taken.target;
    return fmt::format("{} returned to {}; {}", at(taken),
                       target.function ? place_text(code_, target) : address_text(target.address),
                       caller_text(caller));
  }

  [[nodiscard]] std::string unloaded_text(const place& was) const {
    if (!was.function || !was.function->has_name()) return offset_text(was);
    const auto frames = code_.source_frames(was);
    return function_text(was) + " in " + printable(was.module->name) +
           (frames.empty() ? "" : " (" + line_text(frames.back()) + ")");
  }

  [[nodiscard]] std::string unloader_text() const {
    const clue* unloader = found_.find(clue_role::unloader);
    const bool is_still_mapped = found_.state_of_address() == address_state::forbidden;
    const std::string deed = is_still_mapped ? "unloaded or made non-executable" : "unloaded";
    if (!unloader || unloader->tid == 0) return deed + " earlier";
    const std::string where =
        unloader->tid == found_.thread().tid ? "" : fmt::format(" in thread {}", unloader->tid);
    if (unloader->at) return deed + " by " + at(*unloader) + where;
    return deed + where + (unloader->sequence ? fmt::format(" {}", too_early) : "");
  }

  void describe_bad_branch() {
    const clue* bad = found_.find(clue_role::bad_branch);
    if (const clue* gone = found_.find(clue_role::unloaded_code))
      lines_.push_back("that was " + unloaded_text(*gone->at) + ", " + unloader_text());
    else if (found_.kind() == cause_kind::null_call)
      lines_.push_back(at(*bad) + " called through a NULL pointer");
    else if (found_.kind() == cause_kind::bad_return)
      lines_.push_back(return_text(*bad, clue_role::expected_caller));
    else if (bad)
      lines_.push_back(fmt::format("{} {} {}", at(*bad), verb_of(bad->kind),
                                   address_text(bad->target->address)));
  }

  void describe_culprit(const clue& culprit) {
    const clue* bad = found_.find(clue_role::bad_branch);
    const std::string own = at(culprit);
    switch (found_.kind()) {
      case cause_kind::assertion:
        return lines_.push_back("an assertion failed in " + own);
      case cause_kind::stack_protector:
        return lines_.push_back(own + " found its stack frame overwritten; " +
                                caller_text(clue_role::expected_caller));
      case cause_kind::uncaught_exception:
        return lines_.push_back(uncaught_text(culprit));
      case cause_kind::panic:
        return lines_.push_back(own + " panicked");
      case cause_kind::sanitizer:
        return lines_.push_back("a sanitizer found an error in " + own);
      default:
        break;
    }
    if (bad && bad->at == culprit.at && culprit.inline_depth == 0) return;
    if (culprit.target)
      lines_.push_back(call_text(culprit) + finding_text());
    else if (culprit.inline_depth > 0)
      lines_.push_back("that is inlined into " + own);
    else if (culprit.at != found_.stack().front()->at)
      lines_.push_back("reached from " + own);
  }

  [[nodiscard]] std::string finding_text() const {
    if (found_.kind() == cause_kind::buffer_overflow) return ", which would have overrun a buffer";
    return found_.kind() == cause_kind::heap_corruption ? ", which found the heap corrupted" : "";
  }

  [[nodiscard]] std::string uncaught_text(const clue& culprit) const {
    const bool is_thrower =
        !culprit.target || !culprit.target->function ||
        !(culprit.target->function->name.starts_with("_Unwind_Resume") ||
          culprit.target->function->name.find("call_terminate") != std::string::npos);
    if (is_thrower) return at(culprit) + " threw an exception that nothing caught";
    return "an exception passed through " + function_text(*culprit.at) + ", and nothing caught it";
  }

  void describe_handler(const clue& handler) {
    const std::string name = function_text(*handler.at);
    if (found_.has_handler_returned())
      return lines_.push_back("the handler " + name + " returned, and the signal came again");
    std::string text = "then the handler " + name + " ran";
    if (const clue* last = found_.find(clue_role::handler_call);
        last && !code_.source_frames(*last->at).empty())
      text += ", " + call_text(*last);
    if (const thread_ended* end = found_.end(); end && !end->detached)
      text += ", and the process " + wait_status_text(end->wait_status);
    lines_.push_back(std::move(text));
  }

  [[nodiscard]] std::string age_text(const clue& fact) const {
    const sequence_number now = found_.steps().range().total;
    if (!fact.sequence || *fact.sequence > now || found_.steps().records().empty()) return "";
    return ", " + count_text(now - *fact.sequence, "record") + " earlier";
  }

  void describe_exception() {
    const clue* thrower = found_.find(clue_role::thrower);
    const clue* catcher = found_.find(clue_role::catcher);
    if (!thrower && !catcher) return;
    std::string text = found_.kind() == cause_kind::uncaught_exception
                           ? "it was thrown "
                           : "the last exception was thrown ";
    text += thrower && thrower->at ? "in " + at(*thrower) : std::string(too_early);
    if (catcher) text += " and caught in " + at(*catcher);
    lines_.push_back(text + age_text(catcher ? *catcher : *thrower));
  }

  // A search along a path fails many times from one place, and must not hide what came before it.
  void describe_failed_calls() {
    std::vector<std::string> seen;
    for (const clue* failed : found_.clues()) {
      if (failed->role != clue_role::failed_call || seen.size() == failed_calls_shown) continue;
      const int error = failed->call->error_number;
      const char* meaning = strerrordesc_np(error);
      std::string text = system_call_text(*failed->call) + " failed with " + errno_text(error);
      if (meaning) text += fmt::format(" ({})", meaning);
      if (failed->at) text += " in " + at(*failed);
      if (std::ranges::count(seen, text) > 0) continue;
      seen.push_back(text);
      lines_.push_back(text + age_text(*failed));
    }
  }

  const diagnosis& found_;
  resolver& code_;
  std::vector<std::string> lines_;
};

}  // namespace

std::string cause_headline(const diagnosis& found) {
  return cause_writer(found).headline();
}

std::vector<std::string> cause_details(const diagnosis& found) {
  return cause_writer(found).details();
}

}  // namespace bts::tool
