// SPDX-License-Identifier: MIT
// btstrace pack
#include <fmt/core.h>

#include <bts/pack.hpp>

#include "messages.hpp"
#include "subcommand.hpp"
#include "views/view_command.hpp"

namespace bts::tool {
namespace {

class pack_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    options.positional("FILE", input_, "The trace");
    options.text("-o,--output", "FILE", output_, "Where to write (over the trace)");
    declare_symbol_options(options, symbols_);
  }

  int run() override {
    if (output_.empty()) output_ = input_;
    const auto packed = pack_trace(input_, output_, symbols_);
    if (!packed) return fail(packed.error());
    const pack_summary& summary = **packed;
    // Whoever passes the file on should see what is in it.
    for (const std::string& path : summary.added) say("added " + path);
    for (const std::string& text : summary.warnings) warn(text);
    say(fmt::format("wrote {:.1f} MB to {}", static_cast<double>(summary.size) / 1e6, output_));
    return 0;
  }

 private:
  std::string input_;
  std::string output_;
  symbol_options symbols_;
};

const registration<pack_command> register_pack(
    "pack", "Put the binaries into a trace, so that it can be read anywhere");

}  // namespace
}  // namespace bts::tool
