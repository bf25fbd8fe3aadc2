// SPDX-License-Identifier: MIT
#include <fnmatch.h>

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include <fmt/core.h>

#include <bts/diagnosis.hpp>
#include <bts/escape.hpp>
#include <bts/timeline.hpp>

#include "messages.hpp"
#include "views/jsonl_printer.hpp"
#include "views/merge_printer.hpp"
#include "views/step_printer.hpp"
#include "views/syscall_printer.hpp"
#include "views/time_wording.hpp"
#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

bool matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

// Keeps the branches that have an end in the wanted module and function, and the gaps.
class branch_filter {
 public:
  std::string module;
  std::string function;

  [[nodiscard]] bool is_active() const { return !module.empty() || !function.empty(); }
  [[nodiscard]] bool has_matched() const { return has_matched_; }

  bool keeps(resolver& code, thread_id thread, sequence_number sequence, const record& entry) {
    if (!is_active()) return true;
    if (!entry.is_branch()) return entry.as_gap().has_value();
    const resolved_branch taken = code.resolve(thread, sequence, *entry.as_branch());
    return keeps(code, *taken.from) || keeps(code, *taken.to);
  }

  bool keeps(resolver& code, const place& where) {
    const auto [entry, is_new] = is_kept_.try_emplace(&where);
    if (is_new) has_matched_ |= entry->second = is_in_module(where) && is_in_function(code, where);
    return entry->second;
  }

 private:
  [[nodiscard]] bool is_in_module(const place& where) const {
    if (module.empty()) return true;
    return where.module &&
           (matches(module, where.module->name) || matches(module, where.module->path) ||
            where.module->name.starts_with(module + "."));
  }

  bool is_in_function(resolver& code, const place& where) const {
    if (function.empty()) return true;
    if (where.function && names_function(function, *where.function->whole)) return true;
    return std::ranges::any_of(code.source_frames(where), [&](const source_frame& frame) {
      return matches(function, frame.function);
    });
  }

  std::unordered_map<const place*, bool> is_kept_;
  bool has_matched_ = false;
};

class show_command final : public view_command {
  void declare_own(option_list& options) override {
    options.size("--last", last_, "Only the newest N records of each thread");
    options.flag("--oldest-first", oldest_first_, "Print in the order of time");
    options.choice("--format", {"text", "jsonl"}, format_, "How to print");
    options.text("--module", "NAME", filter_.module, "Only branches from or to this file");
    options.text("--function", "NAME", filter_.function, "Only branches from or to this function");
    options.flag("--no-fold", no_fold_, "Print every run of a loop");
    options.flag("--addresses", addresses_, "Print the addresses too");
    options.flag("--merge", merges_, "Interleave the threads and processes by time");
    options.flag("--syscalls", lists_syscalls_, "List the system calls in place of the branches");
  }

  [[nodiscard]] bool is_for_people() const override { return format_ == "text"; }

  int print(view_context& view) override {
    if ((merges_ || lists_syscalls_) && !first_time(view.file))
      return fail(error{error_code::not_found,
                        fmt::format("{}, which {} needs", no_times_text,
                                    lists_syscalls_ ? "--syscalls" : "--merge"),
                        "record the run again with this version"});
    if (lists_syscalls_)
      list_system_calls(view);
    else if (merges_)
      print_together(view);
    else
      print_in_turn(view);
    if (filter_.is_active() && !filter_.has_matched()) {
      (void)view.out.finish();
      say(fmt::format("no {} matches the filter; it takes whole names, or patterns such as 'str*'",
                      lists_syscalls_ ? "caller" : "branch"));
    }
    return 0;
  }

  void list_system_calls(view_context& view) {
    syscall_listing listing{last_, oldest_first_, merges_, !is_for_people(), addresses_};
    if (filter_.is_active())
      listing.keeps_caller = [&](const place& caller) { return filter_.keeps(view.code, caller); };
    print_system_calls(view, listing);
  }

  void print_together(view_context& view) {
    std::vector<thread_line> lines;
    lines.reserve(view.threads.size());
    for (const thread_info& thread : view.threads)
      lines.push_back({thread.id, choose_items(view.code, thread.id, {view.file, thread.id})});
    const auto keeps = [&](thread_id thread, sequence_number sequence, const record& entry) {
      return filter_.keeps(view.code, thread, sequence, entry);
    };
    if (is_for_people())
      print_merged(view, lines, {!no_fold_, addresses_, oldest_first_}, keeps);
    else
      print_merged_jsonl(view, lines, oldest_first_, keeps);
  }

  void print_in_turn(view_context& view) {
    for (const thread_info& thread : view.threads) {
      const timeline all(view.file, thread.id);
      const timeline shown = choose_items(view.code, thread.id, all);
      if (is_for_people()) {
        if (&thread != &view.threads.front()) view.out.line();
        view.out.line(heading(thread, all.records()), style::heading);
        step_printer printer(view.code, thread.id, shown.range(),
                             {!no_fold_, addresses_, oldest_first_}, view.out);
        feed(view, thread.id, shown, printer);
      } else {
        jsonl_printer printer(view.code, thread, view.out);
        feed(view, thread.id, shown, printer);
      }
    }
  }

  [[nodiscard]] std::string heading(const thread_info& thread, const history& all) const {
    std::string text = fmt::format("{}: {} from source {}", thread_text(thread),
                                   count_text(all.size(), "record"), name(thread.source));
    if (all.range().oldest > 0) text += fmt::format(" ({} older overwritten)", all.range().oldest);
    return text + (oldest_first_ ? ", oldest first" : ", newest first");
  }

  history choose_records(resolver& code, thread_id thread, const history& all) {
    if (!last_) return all;
    if (!filter_.is_active()) return all.last(*last_);
    auto next = all.begin();
    for (std::uint64_t kept = 0; kept < *last_ && next != all.end(); ++next)
      kept += filter_.keeps(code, thread, next.sequence(), *next);
    return all.last(next - all.begin());
  }

  // Events from before the records are shown only if no record was left out.
  timeline choose_items(resolver& code, thread_id thread, const timeline& all) {
    const history records = choose_records(code, thread, all.records());
    if (filter_.is_active()) return {records, {}};
    if (records.range() == all.range()) return all;
    return {records,
            {std::ranges::upper_bound(all.events(), records.range().oldest, {}, &event::sequence),
             all.events().end()}};
  }

  template <typename Printer>
  void feed(view_context& view, thread_id thread, const timeline& shown, Printer& printer) {
    const auto feed_all = [&](auto&& items) {
      for (const auto& [sequence, happened, entry] : items) {
        if (view.out.failed()) return;
        if (happened)
          printer.add_event(*happened);
        else if (filter_.keeps(view.code, thread, sequence, entry))
          printer.add_record(sequence, entry);
      }
    };
    if (oldest_first_)
      feed_all(shown);
    else
      feed_all(shown | std::views::reverse);
  }

  std::optional<std::uint64_t> last_;
  bool oldest_first_ = false;
  std::string format_ = "text";
  branch_filter filter_;
  bool no_fold_ = false;
  bool addresses_ = false;
  bool merges_ = false;
  bool lists_syscalls_ = false;
};

const registration<show_command> register_show("show", "Print a trace's branches and events");

}  // namespace
}  // namespace bts::tool
