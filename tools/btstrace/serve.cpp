// SPDX-License-Identifier: MIT
// btstrace serve: the GDB remote stub.
#include "gdb/live/live_inferior.hpp"
#include "gdb/saved/saved_inferior.hpp"
#include "gdb/server.hpp"
#include "messages.hpp"
#include "subcommand.hpp"
#include "views/view_command.hpp"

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
    options.text("--trace", "FILE", trace_path_, "Serve a saved trace, stopped at its end");
    options.id("-p,--pid", "PID", saved_.pid, "With --trace: this process of the trace");
    options.text("--core", "FILE", saved_.core_path,
                 "With --trace: the core dump in which it ends");
    declare_symbol_options(options, saved_.symbols);
    options.positional("ADDRESS", address_,
                       "HOST:PORT, :PORT for loopback, or - for standard input and output");
    options.command(program_, "The program to debug follows ADDRESS: PROGRAM [ARG...]");
  }

  int run() override {
    const bool runs_programs = multi_ || !program_.empty();
    if (int{runs_programs} + int{attach_.has_value()} + int{!trace_path_.empty()} != 1) {
      say("give a program, or --multi, or --attach PID alone, or --trace FILE alone");
      return usage_status();
    }
    if (trace_path_.empty() && (saved_.pid || !saved_.core_path.empty())) {
      say("--core and --pid need --trace FILE");
      return usage_status();
    }
    saved_.records = last_;
    const auto ending_signal = serve();
    if (!ending_signal) return fail(ending_signal.error());
    return *ending_signal == 0 ? 0 : 128 + *ending_signal;
  }

 private:
  result<std::unique_ptr<gdb::inferior>> open_target(const gdb::server& server) const {
    if (!trace_path_.empty()) {
      trace_file file = BTS_TRY(trace_file::open(trace_path_));
      auto saved = BTS_TRY(gdb::saved_inferior::open(std::move(file), saved_));
      for (const std::string& setting : saved->settings())
        say("before GDB connects, tell it: " + setting);
      return saved;
    }
    auto target =
        std::make_unique<gdb::live_inferior>(gdb::launcher(source_, last_, server.original_mask()));
    if (attach_) BTS_TRY(target->control().attach(*attach_));
    if (!program_.empty()) BTS_TRY(target->control().launch({program_}));
    return target;
  }

  result<int> serve() const {
    gdb::server server = BTS_TRY(gdb::server::create());
    if (address_ == "-") {
      auto link = BTS_TRY(gdb::connection::take_standard_streams());
      const auto target = BTS_TRY(open_target(server));
      return server.serve(*target, std::move(link));
    }
    auto waiting = BTS_TRY(gdb::listener::on_network(address_));
    const auto target = BTS_TRY(open_target(server));
    // Programs that start a stub wait for these words.
    say("Listening on " + waiting.address());
    return server.serve(*target, std::move(waiting), {.once = once_, .outlives_processes = multi_});
  }

  source_kind source_ = source_kind::automatic;
  std::optional<std::uint64_t> last_;
  bool once_ = false;
  bool multi_ = false;
  std::optional<pid_t> attach_;
  std::string trace_path_;
  gdb::saved_choice saved_;
  std::string address_;
  std::vector<std::string> program_;
};

const registration<serve_command> register_serve("serve", "Be a remote target for GDB");

}  // namespace
}  // namespace bts::tool
