// SPDX-License-Identifier: MIT
#include <sys/wait.h>

#include <algorithm>

#include <fmt/core.h>

#include <bts/escape.hpp>

#include "views/crash_report.hpp"
#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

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

// Whether the thread was still at work when the run ended, or the recording did.
bool was_cut_short(const trace& source, const thread_info& thread) {
  const thread_ended* end = find_end(source, thread.id);
  return !end || end->detached || WIFSIGNALED(end->wait_status);
}

// The thread that called exit, or else the program's first.
pid_t thread_that_exited(const view_context& view) {
  const auto found = std::ranges::find_if(view.threads, [&](const thread_info& thread) {
    const thread_ended* end = find_end(view.file, thread.id);
    return thread.pid == view.file.run().pid && end && end->ended_process;
  });
  return found == view.threads.end() ? view.file.run().pid : found->tid;
}

// After a fault, the other threads are bystanders. After a signal from outside, such as a
// watchdog's, any of them may be the one that hung.
bool has_own_fault(const trace& source, const thread_info& thread) {
  const event* fatal = find_fatal_signal(source, thread.id);
  if (!fatal) return false;
  const auto& signal = std::get<signal_delivered>(fatal->what);
  return (signal.code > 0 && signal.code != SI_KERNEL) || signal.code == SI_TKILL ||
         signal.number == SIGSEGV || signal.number == SIGBUS || signal.number == SIGTRAP;
}

std::vector<thread_info> threads_of_interest(const view_context& view) {
  std::vector<pid_t> faulted;
  for (const thread_info& thread : view.threads)
    if (has_own_fault(view.file, thread)) faulted.push_back(thread.pid);

  const pid_t exiting_tid = thread_that_exited(view);
  std::vector<thread_info> chosen;
  for (const thread_info& thread : view.threads) {
    const bool is_bystander = std::ranges::count(faulted, thread.pid) > 0;
    if (find_fatal_signal(view.file, thread.id) ||
        (!is_bystander && (was_cut_short(view.file, thread) || thread.tid == exiting_tid)))
      chosen.push_back(thread);
  }
  // Crashes first, and that of the program itself before those of its children.
  std::ranges::stable_sort(chosen, {}, [&](const thread_info& thread) {
    return std::pair(!find_fatal_signal(view.file, thread.id), thread.pid != view.file.run().pid);
  });
  return chosen;
}

class report_command final : public view_command {
  void declare_own(option_list& options) override {
    options.size("--last", rows_, "Print N rows of each thread's last steps (12)");
    options.flag("--all-threads", all_threads_, "Report on every thread");
  }

  int print(view_context& view) override {
    const std::vector<thread_info> threads =
        all_threads_ || view.thread_was_named ? view.threads : threads_of_interest(view);
    const bool crash_says_it = !threads.empty() && threads[0].pid == view.file.run().pid &&
                               find_fatal_signal(view.file, threads[0].id);
    if (!crash_says_it) view.out.line(ending_text(view.file.run()), style::heading);
    for (const thread_info& thread : threads) {
      if (&thread != &threads.front() || !crash_says_it) view.out.line();
      print_thread_report(view.code, thread, *rows_, view.out);
    }
    if (const std::size_t others = view.threads.size() - threads.size(); others > 0) {
      view.out.line();
      view.out.line(count_text(others, "other thread") + " not shown; see --all-threads",
                    style::faint);
    }
    return 0;
  }

  std::optional<std::uint64_t> rows_ = default_report_rows;
  bool all_threads_ = false;
};

const registration<report_command> register_report(
    "report", "Say why the program ended, and how it got there");

}  // namespace
}  // namespace bts::tool
