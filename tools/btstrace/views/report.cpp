// SPDX-License-Identifier: MIT
#include "views/report.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/core.h>

#include <bts/escape.hpp>
#include <bts/process_image.hpp>

#include "messages.hpp"
#include "views/bystander_printer.hpp"
#include "views/cause_wording.hpp"
#include "views/stack_printer.hpp"
#include "views/step_printer.hpp"
#include "views/trigger_wording.hpp"
#include "views/wait_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// So many of the last branches are shown wherever they lie.
constexpr std::uint64_t branches_always_shown = 3;
// A loop may reach back through a whole run, and is not followed further than this.
constexpr std::uint64_t most_records_folded = 1 << 21;
constexpr std::size_t longest_command_shown = 200;
constexpr std::size_t most_parents_shown = 16;
constexpr std::size_t most_threads_ungrouped = 8;

// Feeds the printer newest first, but gives a stay in the C runtime a single row, and a branch
// through a thunk too: the report is about the program.
class last_steps {
 public:
  // Rows are numbered from the thread's newest record, `total - 1`, as `show` numbers them.
  last_steps(const diagnosis& found, sequence_number total, std::uint64_t rows, output& out)
      : code_(found.code()),
        thread_(found.thread().id),
        steps_(found.steps().records().last(most_records_folded), found.steps().events()),
        printer_(code_, thread_, {steps_.range().oldest, total}, {.max_rows = rows}, out) {}

  void print() {
    for (const auto& [sequence, happened, entry] : steps_ | std::views::reverse) {
      if (printer_.is_full() || (happened && sequence <= steps_.range().oldest)) break;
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
    const std::optional<branch> recorded = entry.as_branch();
    if (!recorded) {
      thunk_target_ = nullptr;
      end_stay();
      return printer_.add_record(sequence, entry);
    }
    resolved_branch taken = code_.resolve(thread_, sequence, *recorded);
    if (taken.from->is_thunk()) {
      if (!thunk_target_) thunk_target_ = taken.to;
      return;
    }
    if (thunk_target_) {
      taken.kind = kind_through_thunk(taken);
      taken.to = std::exchange(thunk_target_, nullptr);
    }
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
  timeline steps_;
  step_printer printer_;
  std::uint64_t branches_ = 0;
  const place* thunk_target_ = nullptr;  // Where the thunk led whose branches are being passed.
  resolved_branch stay_end_;
  std::uint64_t stay_length_ = 0;
};

std::string ending_text(const run_info& run) {
  const std::string process = fmt::format(
      "process {}{}", run.pid, run.command.empty() ? "" : " (" + printable(run.command[0]) + ")");
  switch (run.end) {
    case run_end::exited:
      return process + " " + wait_status_text(run.wait_status);
    case run_end::detached:
      return process + " was still running when the recording ended";
    case run_end::snapshot:
      return process + " was still running at this snapshot";
    default:
      return "the trace stops before it says how the program ended";
  }
}

std::string command_text(const process_description& process) {
  std::string text;
  for (const std::string& word : process.command) {
    const bool needs_quotes = word.empty() || word.find(' ') != std::string::npos;
    text += needs_quotes ? " '" + word + "'" : " " + word;
  }
  const bool is_cut = process.command_is_cut || text.size() > longest_command_shown;
  return fmt::format("process {}:{}{}", process.pid,
                     printable(text.substr(0, longest_command_shown)), is_cut ? "..." : "");
}

void print_lineage(const process_description& process, output& out) {
  out.line("  in " + command_text(process));
  const process_description* parent = process.parent.get();
  for (std::size_t shown = 0; parent && shown < most_parents_shown; ++shown) {
    out.line("  started by " + command_text(*parent));
    parent = parent->parent.get();
  }
  if (parent) out.line("  and so on");
}

void print_thread(const report& whole, const diagnosis& found, std::uint64_t rows, output& out) {
  const thread_info& thread = found.thread();
  out.line(cause_headline(found), found.is_crash() ? style::alarm : style::heading);
  for (const std::string& detail : cause_details(found)) out.line("  " + detail, style::heading);
  if (whole.waits)
    for (const std::string& detail : wait_details(*whole.code, *whole.waits, thread.id))
      out.line("  " + detail, style::heading);
  if (const auto process = process_of(whole.source, thread.id);
      process && thread.pid != whole.run.pid)
    print_lineage(*process, out);

  const sequence_range held = whole.source.records(thread.id).range();
  if (rows > 0 && !found.steps().records().empty()) {
    out.line();
    print_last_steps(found, held.total, rows, out);
  } else if (rows > 0 && held.size() > 0 && !found.machinery().empty()) {
    out.line();
    out.line("  The steps that led there are no longer in the ring; 'record --last N' keeps more.",
             style::faint);
  }
  if (found.stack().empty() && found.machinery().empty()) return;
  out.line();
  print_stack(found, out);
}

// As a shell takes it. Only $'...' can hold bytes that are not printable.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 ||
           std::string_view("+,-./:=@_").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  if (printable(text) == text && text.find('\'') == std::string::npos) return '\'' + text + '\'';
  std::string quoted = "$'";
  for (const char c : text)
    quoted +=
        is_plain(c) ? std::string(1, c) : fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
  return quoted + '\'';
}

// A pool's idle threads would fill many screens. So, in a long report, those that have not crashed
// share an entry if their stacks are the same, and the holders of the locks that they wait for.
// One that holds up others stays apart.
std::vector<std::vector<const diagnosis*>> group_threads(const report& found) {
  std::vector<std::vector<const diagnosis*>> groups;
  std::map<std::pair<std::vector<const place*>, pid_t>, std::size_t> group_of_stack;
  for (const diagnosis& thread : found.threads) {
    std::size_t group = groups.size();
    if (found.groups_threads && found.threads.size() > most_threads_ungrouped &&
        !thread.is_crash() && !thread.stack().empty() &&
        !(found.waits && !found.waits->held_up_by(thread.thread().id).empty())) {
      const thread_wait* wait = found.waits ? found.waits->of(thread.thread().id) : nullptr;
      std::vector<const place*> places;
      for (const backtrace_frame* frame : thread.stack())
        if (!frame->is_stub) places.push_back(frame->at);
      group = group_of_stack.try_emplace({std::move(places), wait ? wait->holder.tid : 0}, group)
                  .first->second;
    }
    if (group == groups.size()) groups.emplace_back();
    groups[group].push_back(&thread);
  }
  return groups;
}

void print_alike(std::span<const diagnosis* const> others, output& out) {
  std::string text = "  the same stack in " + count_text(others.size(), "more thread") + ":";
  for (const diagnosis* other : others.first(std::min(others.size(), most_threads_ungrouped)))
    text += fmt::format(" {}", other->thread().tid);
  out.line(text + (others.size() > most_threads_ungrouped ? " ...; see --all-threads" : ""),
           style::faint);
}

}  // namespace

report report_on_run(resolver& code, const run_info& run) {
  report found{code.source(), run};
  if (run.end == run_end::snapshot) found.trigger = trigger_of(code.source());
  if (found.trigger)
    found.threads.push_back(diagnosis::of(code, found.trigger->thread));
  else
    found.threads = diagnose_run(code, run.pid);
  found.groups_threads = true;
  found.threads_left_out = code.source().threads().size() - found.threads.size();
  return found;
}

void add_other_threads(report& found, resolver& code) {
  constexpr std::size_t bystanders_detailed = 8;
  found.code = &code;
  found.waits.emplace(code);
  if (found.threads.empty() || !found.threads.front().is_crash()) return;
  const diagnosis& crash = found.threads.front();
  const auto in_process = [&](const diagnosis& each) {
    return each.thread().pid == crash.thread().pid;
  };
  if (std::ranges::count_if(found.threads, in_process) == 1)
    found.bystanders = find_bystanders(code, crash, bystanders_detailed);
}

void print_last_steps(const diagnosis& found, sequence_number total, std::uint64_t rows,
                      output& out) {
  last_steps(found, total, rows, out).print();
}

void print_report(const report& found, std::uint64_t rows, output& out) {
  const diagnosis* first = found.threads.empty() ? nullptr : &found.threads.front();
  const bool first_says_it = first && first->thread().pid == found.run.pid && first->signal() != 0;
  if (found.trigger)
    print_trigger(*found.code, *found.trigger, out);
  else if (!first_says_it)
    out.line(found.moment.empty() ? ending_text(found.run) : found.moment, style::heading);
  const bool has_deadlock = found.waits && !found.waits->deadlocks().empty();
  const bool leads_with_deadlock = found.is_about_deadlock();
  if (leads_with_deadlock && first_says_it) out.line(ending_text(found.run), style::heading);
  if (leads_with_deadlock) print_deadlocks(*found.code, *found.waits, out);
  for (const std::vector<const diagnosis*>& group : group_threads(found)) {
    if (group.front() != first || !first_says_it || leads_with_deadlock) out.line();
    print_thread(found, *group.front(), rows, out);
    if (group.size() > 1) print_alike(std::span(group).subspan(1), out);
    if (group.front() == first) print_bystanders(found, rows, out);
  }
  if (has_deadlock && !leads_with_deadlock) print_deadlocks(*found.code, *found.waits, out);
  if (found.threads_left_out > found.bystanders.size()) {
    out.line();
    out.line(count_text(found.threads_left_out - found.bystanders.size(), "other thread") +
                 " not shown; see --all-threads",
             style::faint);
  }
}

void print_gdb_command(const report& found, const std::string& path, output& out) {
  if (found.threads.empty() || !found.threads.front().is_crash()) return;
  const pid_t pid = found.threads.front().thread().pid;
  const bool is_default = pid == process_to_debug(found.source, found.run.pid);
  out.line();
  out.line(fmt::format("To step backwards: btstrace gdb {}{}",
                       is_default ? "" : fmt::format("-p {} ", pid),
                       shell_word(path.starts_with('-') ? "./" + path : path)));
}

void report_failure(const trace& source, const run_info& run, symbol_options options,
                    bool explains_exit, const std::string& path) {
  resolver code(source, std::move(options));
  report found = report_on_run(code, run);
  const bool has_failed = run.end == run_end::exited && run.wait_status != 0;
  if (!(has_failed && (explains_exit || WIFSIGNALED(run.wait_status))) &&
      std::ranges::none_of(found.threads, &diagnosis::is_crash))
    return;
  add_other_threads(found, code);
  output out(stderr, takes_colour(stderr));
  out.line();
  print_report(found, default_report_rows, out);
  if (!path.empty()) print_gdb_command(found, path, out);
  (void)out.finish();
  for (const std::string& text : code.warnings()) warn(text);
}

}  // namespace bts::tool
