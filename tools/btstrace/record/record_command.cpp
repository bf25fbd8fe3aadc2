// SPDX-License-Identifier: MIT
// btstrace record
#include <sys/wait.h>

#include <cerrno>
#include <filesystem>

#include "messages.hpp"
#include "privileges.hpp"
#include "record/recording_loop.hpp"
#include "record/resources.hpp"
#include "record/second_process.hpp"
#include "record/trigger_options.hpp"
#include "subcommand.hpp"
#include "support/proc_files.hpp"
#include "views/report.hpp"

namespace bts::tool {
namespace {

// As env and timeout use them.
constexpr int own_failure = 125;
constexpr int not_executable = 126;
constexpr int no_such_program = 127;

int status_for_signal(int signal) {
  return 128 + signal;
}

int status_as_a_shell_gives(int wait_status) {
  return WIFSIGNALED(wait_status) ? status_for_signal(WTERMSIG(wait_status))
                                  : WEXITSTATUS(wait_status);
}

int status_for_failed_start(const error& failure) {
  if (failure.code != error_code::cannot_execute) return own_failure;
  return failure.system_errno == ENOENT ? no_such_program : not_executable;
}

// The program may end while it is being detached from.
std::optional<int> status_if_ended(const session& traced) {
  const auto first = traced.find_thread(traced.pid());
  const std::span<const event> events = first ? traced.events(first->id) : std::span<const event>();
  const auto* end = events.empty() ? nullptr : std::get_if<thread_ended>(&events.back().what);
  return end && !end->detached ? std::optional(end->wait_status) : std::nullopt;
}

// For a launched program that is no longer traced.
int wait_for_exit(pid_t pid) {
  for (;;) {
    for (const received_signal& signal : signal_inbox::take()) {
      if (is_stop_signal(signal.number))
        signal_inbox::suspend(signal.number);
      else if (signal.number != SIGUSR1 && signal.number != SIGCONT && !is_from_keyboard(signal))
        return status_for_signal(signal.number);
    }
    int wait_status = 0;
    if (waitpid(pid, &wait_status, 0) == pid) return status_as_a_shell_gives(wait_status);
    if (errno != EINTR)
      return fail(system_failure("cannot wait for the program", errno), own_failure);
  }
}

class record_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    options.source(source_);
    options.size("--last", last_, "Keep the last N records of each thread (65536)");
    options.flag("--all", all_, "Keep every record");
    options.flag("--sched", schedule_, "Also record when threads get and leave a CPU");
    options.flag("--time-calls", times_calls_, "Time every call and return exactly; slower");
    options.flag("--no-output", omits_output_, "Keep none of what the program prints");
    options.duration("--duration", plan_.duration, "Stop recording after T: 10, 1.5s, 200ms, 5m");
    options.flag("--wait", plan_.waits_for_descendants,
                 "Follow processes that outlive the program");
    const auto add_pattern = [this](const std::string& pattern) -> result<void> {
      if (pattern.empty()) return error{error_code::invalid_argument, "the pattern is empty"};
      only_.push_back(pattern);
      return {};
    };
    options
        .value("--only", "PATTERN", add_pattern, "Record only programs whose name or path matches")
        .repeatable();
    options.flag("--no-children", no_children_,
                 "Do not trace the processes that the program starts");
    triggers_.declare(options);
    options.text("-o,--output", "FILE", path_, "Where to write the trace (btstrace.bts)");
    options.id("-p,--pid", "PID", pid_, "Attach to a running process; Ctrl-C saves and detaches");
    options.flag("-q,--quiet", quiet_, "Print only warnings, errors and the crash report");
    options.command(command_,
                    "Give either -p PID or -- PROGRAM [ARGUMENT...]. SIGUSR1 writes a snapshot.");
  }

  [[nodiscard]] int usage_status() const override { return own_failure; }

  int run() override {
    if (const std::string fault = find_misuse(); !fault.empty())
      return fail({error_code::invalid_argument, fault, "see 'btstrace record --help'"},
                  own_failure);
    plan_.launched = !pid_;
    plan_.most_snapshots = triggers_.most_snapshots();
    reserves spare;
    auto writer = trace_writer::create(path_);
    if (!writer) return fail(writer.error(), own_failure);
    console messages(quiet_);
    trace_keeper keeper(*std::move(writer), path_, all_, messages);

    const signal_inbox signals;
    const bool splits = pid_ && second_process_can_attach(*pid_);
    if (splits)
      if (const auto split = continue_in_second_process(own_failure); !split)
        return fail(split.error(), own_failure);
    plan_.has_other_children = can_have_other_children();
    auto traced = within_memory([&] { return start(keeper, signals, spare); });
    if (!traced) return fail(traced.error(), status_for_failed_start(traced.error()));
    traced->keep_output(!omits_output_);
    if (no_children_) traced->let_children_go();
    if (const auto chosen = only_.empty() ? result<void>() : traced->record_only(only_); !chosen)
      return fail(chosen.error(), own_failure);
    if (const auto armed = within_memory([&] { return triggers_.arm(*traced); }); !armed)
      return fail(armed.error(), own_failure);
    keeper.begin(*traced, pid_ ? read_proc_strings(proc_path(*pid_, "cmdline")) : command_);
    if (pid_) announce_attachment(*traced, splits, messages);
    if (pid_) triggers_.report_unmatched(messages, true);
    signals.open();
    return record(*traced, keeper, messages);
  }

 private:
  [[nodiscard]] std::string find_misuse() const {
    if (pid_.has_value() != command_.empty())
      return pid_ ? "give either -p or a program, not both" : "give a program to run, or -p PID";
    if (last_ && all_) return "give either --last or --all, not both";
    if (last_ && (*last_ == 0 || *last_ > max_ring_records))
      return "--last " + std::to_string(*last_) + " is not between 1 and " +
             std::to_string(max_ring_records);
    if (path_ == "-") return "-o - is not offered: standard output is the program's";
    return triggers_.find_misuse(path_);
  }

  result<session> start(trace_keeper& keeper, const signal_inbox& signals,
                        const reserves& spare) const {
    session_options options;
    options.source = source_;
    options.ring_records = last_.value_or(options.ring_records);
    options.schedule_records = schedule_;
    options.stop_at_exec = true;
    keeper.connect(options);
    const time_detail times = times_calls_ ? time_detail::calls : time_detail::sampled;
    if (pid_) return session::attach(*pid_, options, times);
    const auto restore = [&] {
      signals.restore_inherited_state();
      spare.restore_inherited_limit();
    };
    return session::launch({command_, environment_before_loader(), restore}, options, times);
  }

  static void announce_attachment(const session& traced, bool splits, console& messages) {
    const std::string pid = std::to_string(traced.pid());
    const std::string source(name(traced.source()));
    if (!splits &&
        (traced.source() == source_kind::step || traced.source() == source_kind::translate))
      messages.warning("under " + source + ", process " + pid +
                       " is killed too if btstrace is killed with SIGKILL");
    messages.inform("attached to process " + pid + "; Ctrl-C saves and detaches");
  }

  int record(session& traced, trace_keeper& keeper, console& messages) {
    recording_loop loop(traced, keeper, messages, plan_);
    const result<void> ran = within_memory([&] { return loop.run(); });
    reserves::release();
    signal_inbox::take();  // Stops the timer.
    messages.erase_progress();
    auto [wait_status, ending_signal] = loop.outcome();

    if (!ran) keeper.cut_short(ran.error());
    const result<void> detached =
        within_memory([&] { return traced.finished() ? result<void>() : traced.detach(); });
    if (!wait_status) wait_status = status_if_ended(traced);
    const result<void> saved = within_memory([&] { return keeper.finish(traced, wait_status); });
    if (!saved) say(saved.error().text());
    if (!ran && (saved || ran.error().message != saved.error().message)) say(ran.error().text());
    if (!only_.empty() && saved && keeper.writer().records_written() == 0)
      messages.warning("no program matched --only, so the trace has no records");
    if (!detached) return fail(detached.error(), own_failure);
    if (ran) triggers_.report_unmatched(messages, false);

    if (keeper.has_seen_failure()) report_on(traced, keeper, static_cast<bool>(saved));
    int status = 0;
    if (wait_status) {
      status = status_as_a_shell_gives(*wait_status);
    } else if (plan_.launched) {
      messages.inform("process " + std::to_string(traced.pid()) + " runs on untraced");
      status = ending_signal != 0 ? status_for_signal(ending_signal) : wait_for_exit(traced.pid());
    }
    return ran && saved && !keeper.is_incomplete() ? status : own_failure;
  }

  // From the file, so that it is what `report` will say. A pipe or a device can't be read back, and
  // then the session must do, which has forgotten the children.
  void report_on(const session& traced, const trace_keeper& keeper, bool is_saved) const {
    std::error_code unknown;
    if (is_saved && std::filesystem::is_regular_file(path_, unknown)) {
      if (const result<trace_file> file = trace_file::open(path_)) {
        const auto jit_map = [&file](pid_t pid) { return file->jit_map(pid); };
        return report_failure(*file, file->run(), {.jit_map = jit_map}, !quiet_, path_);
      }
    }
    const auto jit_map = [&keeper](pid_t pid) { return keeper.jit_map(pid); };
    report_failure(traced, keeper.run(), {.jit_map = jit_map}, !quiet_);
  }

  source_kind source_ = source_kind::automatic;
  std::optional<std::uint64_t> last_;
  bool all_ = false;
  bool schedule_ = false;
  bool times_calls_ = false;
  bool omits_output_ = false;
  bool quiet_ = false;
  bool no_children_ = false;
  std::vector<std::string> only_;
  std::string path_ = "btstrace.bts";
  std::optional<pid_t> pid_;
  std::vector<std::string> command_;
  recording_plan plan_;
  trigger_options triggers_;
};

const registration<record_command> register_record(
    "record", "Run a program, or attach to one, and save its branches");

}  // namespace
}  // namespace bts::tool
