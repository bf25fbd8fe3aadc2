// SPDX-License-Identifier: MIT
// btstrace gdb: GDB on a private stub, with recording on.
#include "gdb/front_end.hpp"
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
    const auto server = BTS_TRY(gdb::server::create(source_, last_));
    gdb::workspace& shared = server->shared();
    shared.record_from_start = true;
    shared.control.shares_terminal = true;
    shared.on_running = [&](bool running) {
      running ? terminal.give_to_program() : terminal.give_to_gdb();
    };

    gdb::front_end front_end;
    auto waiting = BTS_TRY(front_end.listen());
    BTS_TRY(attach_ ? shared.attach(*attach_) : shared.launch(program_));
    BTS_TRY(front_end.start(gdb_options_, server->original_mask()));
    shared.control.on_other_child = [&](pid_t pid, int status) {
      if (front_end.take_status(pid, status)) server->finish();
    };
    const int ending_signal = server->serve(std::move(waiting), {.outlives_processes = true});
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
