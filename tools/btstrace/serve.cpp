// SPDX-License-Identifier: MIT
// btstrace serve: the GDB remote stub.
#include "gdb/live/live_inferior.hpp"
#include "gdb/server.hpp"
#include "messages.hpp"
#include "subcommand.hpp"

namespace bts::tool {
namespace {

class serve_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    options.source(source_);
    options.size("--last", last_, "Records kept for each thread (default 65536)");
    options.flag("--once", once_, "Exit when the first connection ends");
    options.flag("--multi", multi_, "Let GDB start programs, with 'target extended-remote'");
    options.id("--attach", "PID", attach_, "Debug a running process");
    options.positional("ADDRESS", address_,
                       "HOST:PORT, :PORT for loopback, or - for standard input and output");
    options.command(program_, "The program to debug follows ADDRESS: PROGRAM [ARG...]");
  }

  int run() override {
    if (attach_ ? multi_ || !program_.empty() : !multi_ && program_.empty()) {
      say("give a program, or --multi, or --attach PID alone");
      return usage_status();
    }
    const auto ending_signal = serve();
    if (!ending_signal) return fail(ending_signal.error());
    return *ending_signal == 0 ? 0 : 128 + *ending_signal;
  }

 private:
  result<void> start_target(gdb::execution& control) const {
    if (attach_) BTS_TRY(control.attach(*attach_));
    if (!program_.empty()) BTS_TRY(control.launch({program_}));
    return {};
  }

  result<int> serve() const {
    gdb::server server = BTS_TRY(gdb::server::create());
    gdb::live_inferior target(gdb::launcher(source_, last_, server.original_mask()));
    if (address_ == "-") {
      auto link = BTS_TRY(gdb::connection::take_standard_streams());
      BTS_TRY(start_target(target.control()));
      return server.serve(target, std::move(link));
    }
    auto waiting = BTS_TRY(gdb::listener::on_network(address_));
    BTS_TRY(start_target(target.control()));
    // Programs that start a stub wait for these words.
    say("Listening on " + waiting.address());
    return server.serve(target, std::move(waiting), {.once = once_, .outlives_processes = multi_});
  }

  source_kind source_ = source_kind::automatic;
  std::optional<std::uint64_t> last_;
  bool once_ = false;
  bool multi_ = false;
  std::optional<pid_t> attach_;
  std::string address_;
  std::vector<std::string> program_;
};

const registration<serve_command> register_serve("serve", "Be a remote target for GDB");

}  // namespace
}  // namespace bts::tool
