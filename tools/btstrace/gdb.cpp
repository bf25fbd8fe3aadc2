// SPDX-License-Identifier: MIT
// btstrace gdb: GDB on a private stub, with recording on.
#include "gdb/front_end.hpp"
#include "gdb/live/live_inferior.hpp"
#include "gdb/server.hpp"
#include "gdb/shared_terminal.hpp"
#include "messages.hpp"
#include "subcommand.hpp"

namespace bts::tool {
namespace {

class gdb_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    options.source(source_);
    options.size("--last", last_, "Records kept for each thread (default 65536)");
    options.id("-p,--pid", "PID", attach_, "Debug a running process");
    options.undeclared(gdb_options_);
    options.command(program_, "Other options go to GDB. Without -p, end with: -- PROGRAM [ARG...]");
  }

  int run() override {
    if (attach_.has_value() != program_.empty()) {
      say("give either -p PID, or a program after '--'");
      return usage_status();
    }
    const auto status = debug();
    return status ? *status : fail(status.error());
  }

 private:
  // Returns GDB's exit status.
  result<int> debug() const {
    gdb::shared_terminal terminal;
    gdb::server server = BTS_TRY(gdb::server::create());
    gdb::live_inferior target(gdb::launcher(source_, last_, server.original_mask()));
    gdb::run_control& control = target.control();
    control.record_from_start = true;
    control.on_running = [&](bool running) {
      running ? terminal.give_to_program() : terminal.give_to_gdb();
    };
    control.runner().shares_terminal = true;
    server.on_key = [&](int signal) {
      if (signal == SIGQUIT) control.runner().note_quit_key();
    };

    gdb::front_end front_end;
    auto waiting = BTS_TRY(front_end.listen());
    BTS_TRY(attach_ ? control.attach(*attach_) : control.launch({program_}));
    BTS_TRY(front_end.start(gdb_options_, server.original_mask()));
    control.runner().on_other_child = [&](pid_t pid, int status) {
      front_end.take_status(pid, status);
    };
    server.should_finish = [&] { return front_end.has_exited(); };
    const int ending_signal =
        server.serve(target, std::move(waiting), {.outlives_processes = true});
    return front_end.wait(ending_signal);
  }

  source_kind source_ = source_kind::automatic;
  std::optional<std::uint64_t> last_;
  std::optional<pid_t> attach_;
  std::vector<std::string> gdb_options_;
  std::vector<std::string> program_;
};

const registration<gdb_command> register_gdb("gdb",
                                             "Debug a program in GDB, forwards and backwards");

}  // namespace
}  // namespace bts::tool
