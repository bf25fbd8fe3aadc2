// SPDX-License-Identifier: MIT
#include "monitor.hpp"

#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <ranges>
#include <sstream>
#include <vector>

#include <bts/escape.hpp>
#include <bts/resolver.hpp>
#include <bts/timeline.hpp>

#include "options.hpp"
#include "support/errors.hpp"
#include "views/step_printer.hpp"
#include "views/wording.hpp"

namespace bts::gdb {
namespace {

constexpr std::string_view monitor_help =
    "monitor history [COUNT [TID]]  Show a thread's newest records: 40, of the last to stop\n"
    "monitor source                 Show which source records the branches\n"
    "monitor exit                   End the stub\n";

// The text is made in memory, all at once.
constexpr std::uint64_t most_history_records = 1 << 16;

void print_history(inferior& target, pid_t tid, std::uint64_t count, tool::output& out) {
  thread_info thread = target.traced_thread(tid);
  thread.name = target.name_of_thread(tid);
  resolver code(target.trace_of(tid), target.symbol_sources());
  const timeline all(target.trace_of(tid), thread.id);
  const timeline shown = all.slice(all.records().last(count).range());
  out.line(tool::thread_text(thread) + ", newest first");
  tool::step_printer printer(code, thread.id, shown.range(), {}, out);
  for (const timeline::item& item : shown | std::views::reverse) {
    if (item.happened != nullptr)
      printer.add_event(*item.happened);
    else
      printer.add_record(item.sequence, item.entry);
  }
}

// Neither GDB nor LLDB tells the stub which thread the user has selected.
result<pid_t> thread_for_history(const conversation& shared,
                                 const std::vector<std::string>& words) {
  if (words.size() > 2) {
    const pid_t tid = BTS_TRY(tool::parse_id(words[2]));
    return BTS_TRY(shared.target.named_thread({.tid = tid})).tid;
  }
  if (shared.target.find_thread(shared.last_stopped)) return shared.last_stopped;
  return shared.thread_of_selected_process();
}

result<std::string> history_text(const conversation& shared,
                                 const std::vector<std::string>& words) {
  const std::uint64_t count = words.size() > 1 ? BTS_TRY(tool::parse_size(words[1])) : 40;
  if (count > most_history_records)
    return error{error_code::limit_exceeded,
                 fmt::format("at most {} records can be shown", most_history_records)};
  const pid_t tid = BTS_TRY(thread_for_history(shared, words));

  char* text = nullptr;
  std::size_t size = 0;
  std::FILE* stream = open_memstream(&text, &size);
  if (stream == nullptr) return errno_error("can't make room for the history");
  {
    tool::output out(stream, false);
    print_history(shared.target, tid, count, out);
  }
  std::fclose(stream);
  std::string copy(text, size);
  std::free(text);
  return copy;
}

result<std::string> answer_command(const conversation& shared,
                                   const std::vector<std::string>& words) {
  if (!words.empty() && words[0] == "history" && words.size() <= 3)
    return history_text(shared, words);
  if (words.size() == 1 && words[0] == "source") {
    const pid_t tid = BTS_TRY(shared.thread_of_selected_process());
    return fmt::format("{}\n", name(shared.target.traced_thread(tid).source));
  }
  return std::string(monitor_help);
}

}  // namespace

std::string run_monitor_command(const conversation& shared, const std::string& command) {
  std::istringstream line(command);
  const auto answer = answer_command(shared, {std::istream_iterator<std::string>(line), {}});
  return answer ? *answer : printable(answer.error().text()) + '\n';
}

}  // namespace bts::gdb
