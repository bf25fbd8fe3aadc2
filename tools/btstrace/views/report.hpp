// SPDX-License-Identifier: MIT
// The report that `report` and `record` print: why a run ended, and how it got there.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <bts/bystanders.hpp>
#include <bts/diagnosis.hpp>
#include <bts/trace_file.hpp>
#include <bts/trigger.hpp>
#include <bts/waits.hpp>

#include "views/output.hpp"

namespace bts::tool {

inline constexpr std::uint64_t default_report_rows = 12;

struct report {
  const trace& source;
  const run_info& run;
  std::vector<diagnosis> threads;
  std::size_t threads_left_out = 0;
  bool groups_threads = false;  // Whether those with the same stack may share an entry.
  // For a report as of an earlier moment: which, in words. It stands in place of the run's end.
  std::string moment;
  // For a triggered snapshot. It stands in place of the run's end too.
  std::shared_ptr<const fired_trigger> trigger;

  // What add_other_threads() adds.
  resolver* code = nullptr;
  std::optional<wait_graph> waits;
  std::vector<std::shared_ptr<const bystander>> bystanders;  // Of the first thread's crash.

  // A signal from outside, such as a watchdog's, only ends a deadlock. A crash matters more.
  [[nodiscard]] bool is_about_deadlock() const {
    if (!waits || waits->deadlocks().empty()) return false;
    return threads.empty() || threads.front().kind() == cause_kind::none ||
           (threads.front().kind() == cause_kind::signal && threads.front().machinery().empty());
  }
  // Null unless it was in the same wait at the crash as at its end.
  [[nodiscard]] const thread_wait* wait_of(const bystander& other) const {
    const bool has_stayed =
        !other.has_moved_since && (other.call || other.moment == bystander_moment::unknown);
    return has_stayed ? waits->of(other.thread.id) : nullptr;
  }
};

// The thread that a trigger fired in, or else those that diagnose_run() chooses.
report report_on_run(resolver& code, const run_info& run);

// For a report on the end of a run: finds what the threads waited for and, if it is about a crash
// in one of them alone, what the others were doing.
void add_other_threads(report& found, resolver& code);

// The rows are numbered from record `total - 1`.
void print_last_steps(const diagnosis& found, sequence_number total, std::uint64_t rows,
                      output& out);

// Gives each thread's cause, its last `rows` steps and its call stack.
void print_report(const report& found, std::uint64_t rows, output& out);

// If the report begins with a crash: the command that opens it in GDB, from the file at `path`.
void print_gdb_command(const report& found, const std::string& path, output& out);

// One object. docs/views.md has the schema.
void print_json_report(const report& found, output& out);

// For `record`: prints the report on standard error if a signal killed the program or any process
// crashed; and, with `explains_exit`, if the program exited with a status other than 0. `path`
// names the trace, if it was saved in a regular file.
void report_failure(const trace& source, const run_info& run, symbol_options options,
                    bool explains_exit, const std::string& path = {});

}  // namespace bts::tool
