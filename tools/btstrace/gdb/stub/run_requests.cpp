// SPDX-License-Identifier: MIT
#include "run_requests.hpp"

#include <sys/wait.h>

#include <algorithm>
#include <utility>

#include <bts/escape.hpp>

#include "gdb/protocol/wire.hpp"
#include "messages.hpp"

namespace bts::gdb {
namespace {

signal_set to_signal_set(const std::vector<int>& gdb_signals) {
  signal_set set;
  for (int signal = 1; signal < NSIG; ++signal)
    set[signal] = std::ranges::count(gdb_signals, to_gdb_signal(signal)) != 0;
  return set;
}

std::string exit_reply(int status) {
  if (WIFSIGNALED(status)) return fmt::format("X{:02x}", to_gdb_signal(WTERMSIG(status)));
  return fmt::format("W{:02x}", WEXITSTATUS(status));
}

// Saves GDB from asking for all the registers at each step.
std::string frame_registers(result<register_file> file) {
  if (!file) return "";
  std::string text;
  for (const std::size_t number : file->layout().frame_registers)
    if (const auto value = file->read(number); value && *value)
      text += fmt::format("{:02x}:{};", number, to_hex(**value));
  return text;
}

}  // namespace

result<stop_report> run_requests::select_new_process(result<stop_report> started) {
  if (!started) {
    // GDB says only that running or attaching failed, so the reason goes to standard error as well.
    tool::fail(started.error());
    return started;
  }
  shared_.selected = {started->pid, started->tid};
  shared_.knows_general_registers = false;
  return started;
}

reply run_requests::serve(const request::run& asked) {
  launch_request wanted = next_launch_;
  wanted.arguments = asked.arguments;
  if (takes_redirections_) wanted.redirections = take_redirections(wanted.arguments);
  return stop_reply(BTS_TRY(select_new_process(control_.launch(std::move(wanted)))));
}

reply run_requests::serve(const request::attach& asked) {
  const stop_report first = BTS_TRY(select_new_process(control_.attach(asked.pid)));
  if (!control_.policy().non_stop) return stop_reply(first);
  // GDB takes the threads to be running, and stops those that it wants stopped.
  const resume_action run_on{.threads = {.pid = first.pid}};
  control_.resume({&run_on, 1});
  return "OK";
}

reply run_requests::serve(const request::detach& asked) {
  const pid_t pid = BTS_TRY(shared_.process_or_selected(asked.pid));
  BTS_TRY(control_.detach(pid));
  return "OK";
}

reply run_requests::serve(const request::kill& asked) {
  // Without the multiprocess extension, GDB makes up the process id.
  const pid_t pid = BTS_TRY(shared_.process_or_selected(shared_.multiprocess ? asked.pid : 0));
  BTS_TRY(control_.kill(pid));
  return "OK";
}

reply run_requests::serve(const request::kill_all&) {
  for (const pid_t pid : control_.processes()) static_cast<void>(control_.kill(pid));
  // GDB expects no answer.
  if (shared_.is_lldb) return fmt::format("X{:02x}", to_gdb_signal(SIGKILL));
  return std::nullopt;
}

reply run_requests::serve(const request::was_attached& asked) {
  return control_.was_attached(BTS_TRY(shared_.process_or_selected(asked.pid))) ? "1" : "0";
}

reply run_requests::serve(const request::set_variable& asked) {
  const std::size_t equals = asked.assignment.find('=');
  next_launch_.variables[asked.assignment.substr(0, equals)] =
      equals == std::string::npos ? "" : asked.assignment.substr(equals + 1);
  return "OK";
}

reply run_requests::serve(const request::unset_variable& asked) {
  next_launch_.variables[asked.name] = std::nullopt;
  return "OK";
}

reply run_requests::serve(const request::reset_variables&) {
  next_launch_.variables.clear();
  return "OK";
}

reply run_requests::serve(const request::set_directory& asked) {
  next_launch_.directory = asked.path;
  return "OK";
}

reply run_requests::serve(const request::disable_randomization& asked) {
  next_launch_.randomizes_addresses = !asked.on;
  return "OK";
}

reply run_requests::serve(const request::start_with_shell& asked) {
  takes_redirections_ = asked.on;
  return "OK";
}

reply run_requests::serve(const request::select_thread& asked) {
  (asked.for_resuming ? selected_for_resuming_ : shared_.selected) = asked.thread;
  if (asked.thread.tid > 0) BTS_TRY(target_.named_thread(asked.thread));
  return "OK";
}

std::optional<std::string> run_requests::take_stop() {
  if (!control_.policy().non_stop && !awaits_stop_) return std::nullopt;
  const auto news = control_.take_report();
  if (!news) return std::nullopt;
  if (control_.policy().non_stop) return frame_notification("Stop:" + stop_reply(*news));
  awaits_stop_ = false;
  shared_.selected = {news->pid, news->tid};
  return frame_packet(stop_reply(*news));
}

reply run_requests::serve(const request::why_stopped&) {
  if (control_.policy().non_stop) {
    control_.repeat_reports();
    const auto first = control_.take_report();
    answers_why_stopped_ = first.has_value();
    return first ? stop_reply(*first) : "OK";
  }
  const auto current = control_.current_report();
  if (!current) return "W00";
  shared_.selected = {current->pid, current->tid};
  return stop_reply(*current);
}

// LLDB steps a thread past a breakpoint that it stands on, so it has to hear of every hit at once.
reply run_requests::serve(const request::why_thread_stopped& asked) {
  const thread_ref which = BTS_TRY(target_.named_thread(asked.thread));
  const auto own =
      which.tid == shared_.last_stopped ? last_report_ : control_.take_report_of(which.tid);
  return describe_stop(own.value_or(stop_report{.pid = which.pid, .tid = which.tid}));
}

reply run_requests::serve(const request::resume_abilities&) {
  return "vCont;c;C;s;S;t;r";
}

reply run_requests::serve(const request::resume& asked) {
  std::vector<resume_action> actions = asked.actions;
  for (resume_action& action : actions) action.signal = to_linux_signal(action.signal);
  control_.resume(actions);
  shared_.has_run_since_watching = true;
  if (control_.policy().non_stop) return "OK";
  awaits_stop_ = true;
  return std::nullopt;
}

reply run_requests::serve(const request::resume_selected& asked) {
  request::resume both{{asked.action}};
  if (selected_for_resuming_.tid > 0) {
    both.actions.front().threads = selected_for_resuming_;
  } else {
    both.actions.front().threads.tid = BTS_TRY(shared_.selected_thread());
    both.actions.emplace_back();  // The others run.
  }
  return serve(both);
}

reply run_requests::serve(const request::interrupt&) {
  control_.interrupt();
  return "OK";
}

reply run_requests::serve(const request::next_stop&) {
  if (!control_.policy().non_stop) return "OK";
  control_.acknowledge();
  // GDB 13 fails an assertion if it finds several stopped threads on connecting. So the others are
  // left to a notification.
  if (std::exchange(answers_why_stopped_, false)) return "OK";
  const auto news = control_.take_report();
  return news ? stop_reply(*news) : "OK";
}

reply run_requests::serve(const request::non_stop& asked) {
  BTS_TRY(control_.set_non_stop(asked.on));
  return "OK";
}

reply run_requests::serve(const request::thread_events& asked) {
  control_.policy().report_threads = asked.on;
  return "OK";
}

reply run_requests::serve(const request::pass_signals& asked) {
  control_.policy().passed = to_signal_set(asked.signals);
  return "OK";
}

reply run_requests::serve(const request::program_signals& asked) {
  control_.policy().kept_at_detach = to_signal_set(asked.signals);
  return "OK";
}

std::string run_requests::stop_cause(const stop_report& news) const {
  switch (news.kind) {
    case stop_report::type::breakpoint:
      if (!shared_.names_breakpoints) return "";
      return news.point == point_type::software ? "swbreak:;" : "hwbreak:;";
    case stop_report::type::watchpoint:
      return fmt::format("{}watch:{:x};", news.point == point_type::write_watch ? "" : "a",
                         news.address);
    case stop_report::type::call_entered:
      return fmt::format("syscall_entry:{:x};", news.call_number);
    case stop_report::type::call_returned:
      return fmt::format("syscall_return:{:x};", news.call_number);
    case stop_report::type::thread_created:
      return "create:;";
    case stop_report::type::forked:
      return "fork:" + shared_.id_of(news.child, news.child) + ';';
    case stop_report::type::vforked:
      return "vfork:" + shared_.id_of(news.child, news.child) + ';';
    case stop_report::type::history_ends:
      return "replaylog:end;";
    case stop_report::type::vfork_done:
      return "vforkdone:;";
    case stop_report::type::executed:
      return "exec:" + to_hex(news.program) + ';';
    default:
      return "";
  }
}

std::string run_requests::stop_reply(const stop_report& news) {
  using enum stop_report::type;
  if (news.kind == nothing_runs) return "N";
  if (news.kind == thread_exited)
    return fmt::format("w{:x};{}", WEXITSTATUS(news.wait_status),
                       shared_.id_of(news.pid, news.tid));
  if (news.kind == process_exited)
    return exit_reply(news.wait_status) +
           (shared_.multiprocess ? fmt::format(";process:{:x}", news.pid) : "");

  shared_.last_stopped = news.tid;
  last_report_ = news;
  return describe_stop(news);
}

std::string run_requests::describe_stop(const stop_report& news) {
  using enum stop_report::type;
  if (news.kind == executed) shared_.knows_general_registers = false;
  const int shown = news.kind == signal || news.kind == stopped ? news.signal : SIGTRAP;
  std::string text = fmt::format("T{:02x}{}thread:{};", to_gdb_signal(shown), stop_cause(news),
                                 shared_.id_of(news.pid, news.tid));
  if (shared_.is_lldb)
    text += "hexname:" + to_hex(printable(target_.name_of_thread(news.tid))) + ';';
  if (shared_.knows_general_registers) text += frame_registers(target_.load_registers(news.tid));
  return text;
}

}  // namespace bts::gdb
