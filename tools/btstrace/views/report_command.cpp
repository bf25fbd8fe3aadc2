// SPDX-License-Identifier: MIT
#include <algorithm>
#include <bit>
#include <charconv>

#include <fmt/core.h>

#include <bts/escape.hpp>
#include <bts/recording.hpp>

#include "messages.hpp"
#include "views/report.hpp"
#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

constexpr std::string_view keep_more = "'record --last N' and 'record --all' keep more";

// Threads have no common order. So --at tries those that the whole report is about first.
std::vector<thread_info> in_order_of_interest(const view_context& view) {
  if (view.threads.size() == 1) return view.threads;
  std::vector<thread_info> threads;
  for (const diagnosis& found : diagnose_run(view.code, view.file.run().pid))
    threads.push_back(found.thread());
  const std::size_t preferred = threads.size();
  for (const thread_info& thread : view.threads)
    if (std::ranges::count(std::span(threads).first(preferred), thread.id, &thread_info::id) == 0)
      threads.push_back(thread);
  return threads;
}

report report_at(const view_context& view, thread_id thread, sequence_number sequence,
                 std::string moment) {
  report found{.source = view.file, .run = view.file.run(), .moment = std::move(moment)};
  found.threads.push_back(diagnosis::at(view.code, thread, sequence));
  return found;
}

result<report> report_at_record(const view_context& view, sequence_number sequence) {
  const std::vector<thread_info> threads = in_order_of_interest(view);
  for (const thread_info& thread : threads)
    if (const sequence_range held = view.file.records(thread.id).range();
        sequence >= held.oldest && sequence < held.total)
      return report_at(view, thread.id, sequence + 1, fmt::format("as of record {}", sequence));
  error missing{error_code::not_found, fmt::format("the trace holds no record {}", sequence)};
  if (threads.empty()) return missing;
  if (const sequence_range held = view.file.records(threads[0].id).range(); held.size() > 0)
    missing.remedy =
        fmt::format("thread {} has {} to {}", threads[0].tid, held.oldest, held.total - 1);
  return missing;
}

result<report> report_at_call(const view_context& view, const std::string& function) {
  const std::vector<thread_info> threads = in_order_of_interest(view);
  for (const auto find : {find_last_call, find_last_call_in_any_scope})
    for (const thread_info& thread : threads)
      if (const auto call = find(view.code, thread.id, function))
        return report_at(view, thread.id, *call + 1,
                         fmt::format("as of the last call of {} in thread {}, record {}",
                                     printable(function), thread.tid, *call));
  return error{error_code::not_found, "the trace holds no call of '" + function + "'",
               fmt::format("an inlined function has none; {}", keep_more)};
}

result<report> report_at_output(const view_context& view, const std::string& text) {
  const auto piece = view.thread_was_named ? find_output(view.file, text, view.threads.front().id)
                                           : find_output(view.file, text);
  if (!piece && last_output(view.file).empty())
    return error{error_code::not_found, "the trace holds none of the program's output"};
  if (!piece)
    return error{error_code::not_found, "'" + text + "' is not in the output that the trace holds",
                 "it holds only the last of standard output and standard error"};
  report found = report_at(view, piece->thread, piece->sequence,
                           fmt::format("as of the write of '{}' to standard {}", printable(text),
                                       piece->descriptor == 1 ? "output" : "error"));
  const diagnosis& then = found.threads.front();
  const sequence_range held = view.file.records(piece->thread).range();
  if (piece->sequence >= held.oldest || !then.stack().empty()) return found;
  const std::uint64_t age = held.total - piece->sequence;
  return error{error_code::not_found,
               fmt::format("'{}' was written before the history begins, by thread {} ({}) of "
                           "process {}, {} records before its last",
                           text, then.thread().tid, then.thread().name, then.thread().pid, age),
               age < max_ring_records / 2
                   ? fmt::format("'record --last {}k' keeps enough", std::bit_ceil(age / 1024 + 64))
                   : "'record --all' keeps enough"};
}

class report_command final : public view_command {
  void declare_own(option_list& options) override {
    const auto setter = [this](std::optional<std::string>& target) {
      return [this, &target](const std::string& text) -> result<void> {
        if (text.empty()) return error{error_code::invalid_argument, "the value is empty"};
        if (at_ || at_output_)
          return error{error_code::invalid_argument, "give either --at or --at-output, not both"};
        target = text;
        return {};
      };
    };
    options.size("--last", rows_, "Print N rows of each thread's last steps (12)");
    options.flag("--all-threads", all_threads_, "Report on every thread");
    options.choice("--format", {"text", "json"}, format_, "How to print");
    options.value("--at", "FUNCTION|SEQ", setter(at_),
                  "Report as of that function's last call, or that record");
    options.value("--at-output", "TEXT", setter(at_output_),
                  "Report as of the last write of TEXT to standard output or error");
  }

  [[nodiscard]] bool is_for_people() const override { return format_ == "text"; }

  [[nodiscard]] result<report> choose_report(const view_context& view) const {
    if (at_output_) return report_at_output(view, *at_output_);
    if (at_) {
      sequence_number sequence = 0;
      const auto [end, status] = std::from_chars(at_->data(), at_->data() + at_->size(), sequence);
      const bool is_number = status == std::errc() && end == at_->data() + at_->size();
      return is_number ? report_at_record(view, sequence) : report_at_call(view, *at_);
    }
    if (!all_threads_ && !view.thread_was_named) return report_on_run(view.code, view.file.run());
    report found{view.file, view.file.run()};
    if (found.run.end == run_end::snapshot) found.trigger = trigger_of(view.file);
    for (const thread_info& thread : view.threads)
      found.threads.push_back(diagnosis::of(view.code, thread.id));
    std::ranges::stable_sort(found.threads, std::greater(), &diagnosis::is_crash);
    return found;
  }

  int print(view_context& view) override {
    result<report> found = choose_report(view);
    if (!found) return fail(found.error());
    if (!at_ && !at_output_) add_other_threads(*found, view.code);
    if (is_for_people()) {
      print_report(*found, rows_.value_or(default_report_rows), view.out);
      print_gdb_command(*found, path(), view.out);
    } else {
      print_json_report(*found, view.out);
    }
    return 0;
  }

  std::optional<std::uint64_t> rows_;
  bool all_threads_ = false;
  std::string format_ = "text";
  std::optional<std::string> at_;
  std::optional<std::string> at_output_;
};

const registration<report_command> register_report(
    "report", "Say why the program ended, and how it got there");

}  // namespace
}  // namespace bts::tool
