// SPDX-License-Identifier: MIT
// btstrace gdb: GDB on a private stub, with recording on.
#include "gdb/front_end.hpp"
#include "gdb/live/live_inferior.hpp"
#include "gdb/saved/saved_inferior.hpp"
#include "gdb/server.hpp"
#include "gdb/shared_terminal.hpp"
#include "messages.hpp"
#include "subcommand.hpp"
#include "views/view_command.hpp"

namespace bts::tool {
namespace {

class gdb_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    options.source(source_);
    options.size("--last", last_, "Records that GDB sees of each thread (default 65536)");
    options.id("-p,--pid", "PID", pid_, "Debug a running process, or this process of the trace");
    options.text("--core", "FILE", saved_.core_path, "The core dump in which the trace ends");
    declare_symbol_options(options, saved_.symbols);
    options.undeclared(gdb_options_);
    options.command(
        program_,
        "Other options go to GDB. Give a trace FILE, or -p PID, or end with: -- PROGRAM [ARG...]");
  }

  int run() override {
    auto file = take_trace_file();
    if (!file) return fail(file.error());
    const bool names_nothing = !*file && !pid_ && program_.empty();
    if ((pid_ && !program_.empty()) || (names_nothing && !is_for_editor())) {
      say("give either a trace file, or -p PID, or a program after '--'");
      return usage_status();
    }
    if (!*file && !saved_.core_path.empty()) {
      say("--core needs the trace file of the same run");
      return usage_status();
    }
    const auto status = *file ? debug_saved(**std::move(file)) : debug_live();
    return status ? *status : fail(status.error());
  }

 private:
  // An editor can name the program itself, later.
  [[nodiscard]] bool is_for_editor() const {
    return gdb::front_end::interface_of(gdb_options_) != gdb::front_end::interface::console;
  }

  // Only GDB knows which of its words are the values of options. So the trace is the word that
  // names one; if none does, a word that looks meant to is blamed.
  result<std::optional<trace_file>> take_trace_file() {
    if (!program_.empty()) return std::nullopt;
    std::optional<error> complaint;
    for (auto word = gdb_options_.begin(); word != gdb_options_.end(); ++word) {
      if (word->starts_with('-')) continue;
      auto file = trace_file::open(*word);
      if (file) {
        gdb_options_.erase(word);
        return *std::move(file);
      }
      const bool follows_option = word != gdb_options_.begin() && word[-1].starts_with('-');
      if (word->ends_with(".bts") || (!pid_ && !is_for_editor() && !follows_option && !complaint))
        complaint = file.error();
    }
    if (!complaint) return std::nullopt;
    if (complaint->code == error_code::bad_format)
      complaint->remedy = "to run a program, put '--' before it";
    return *complaint;
  }

  // These three return GDB's exit status.

  result<int> converse(gdb::server& server, gdb::inferior& target, gdb::front_end& front_end,
                       gdb::front_end::target_kind kind) const {
    auto waiting = BTS_TRY(front_end.listen());
    BTS_TRY(front_end.start(kind, gdb_options_, server.original_mask()));
    server.should_finish = [&] { return front_end.has_exited(); };
    return front_end.wait(server.serve(target, std::move(waiting), {.outlives_processes = true}));
  }

  result<int> debug_saved(trace_file file) {
    saved_.pid = pid_;
    saved_.records = last_;
    gdb::server server = BTS_TRY(gdb::server::create());
    server.on_key = [](int) {};
    const auto target = BTS_TRY(gdb::saved_inferior::open(std::move(file), saved_));
    gdb::front_end front_end(BTS_TRY(gdb::private_directory::create()));
    for (const std::string& setting : target->settings())
      gdb_options_.insert(gdb_options_.begin(), {"-iex", setting});
    return converse(server, *target, front_end, gdb::front_end::target_kind::saved);
  }

  result<int> debug_live() const {
    gdb::shared_terminal terminal;
    gdb::server server = BTS_TRY(gdb::server::create());
    gdb::launcher starter(source_, last_, server.original_mask());
    starter.usual_redirections = gdb::front_end::program_streams(gdb_options_);
    starter.remember(program_);
    gdb::live_inferior target(std::move(starter));
    gdb::run_control& control = target.control();
    control.record_from_start = true;
    control.on_running = [&](bool running) {
      running ? terminal.give_to_program() : terminal.give_to_gdb();
    };
    control.runner().shares_terminal = true;
    server.on_key = [&](int signal) {
      if (signal == SIGQUIT) control.runner().note_quit_key();
    };

    gdb::front_end front_end(BTS_TRY(gdb::private_directory::create()));
    control.runner().on_other_child = [&](pid_t pid, int status) {
      front_end.take_status(pid, status);
    };
    // DAP's `launch` would kill a process that is there, and the editor take that for the end.
    const bool waits_for_launch =
        gdb::front_end::interface_of(gdb_options_) == gdb::front_end::interface::dap;
    if (pid_) BTS_TRY(control.attach(*pid_));
    if (!program_.empty() && !waits_for_launch) BTS_TRY(control.launch({program_}));
    return converse(server, target, front_end, gdb::front_end::target_kind::live);
  }

  source_kind source_ = source_kind::automatic;
  std::optional<std::uint64_t> last_;
  std::optional<pid_t> pid_;
  gdb::saved_choice saved_;
  std::vector<std::string> gdb_options_;
  std::vector<std::string> program_;
};

const registration<gdb_command> register_gdb(
    "gdb", "Debug a program or a trace in GDB, forwards and backwards");

}  // namespace
}  // namespace bts::tool
