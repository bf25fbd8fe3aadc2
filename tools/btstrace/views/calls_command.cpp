// SPDX-License-Identifier: MIT
#include <fmt/core.h>

#include <bts/call_tree.hpp>

#include "views/time_wording.hpp"
#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

std::string manner_text(const call_node& node) {
  if (node.origin == frame_origin::tail_call) return " (tail call)";
  if (node.origin == frame_origin::signal) return " (" + signal_text(node.signal) + " handler)";
  return "";
}

std::string tally_text(const call_node& node, bool has_times) {
  std::string text =
      node.origin == frame_origin::inferred ? "call not seen" : count_text(node.calls, "call");
  text += ", " + count_text(node.branches, "branch", "branches");
  if (node.unwound > 0) text += fmt::format(", {} unwound", node.unwound);
  if (node.was_resumed) text += ", resumed after a stack switch";
  if (node.has_folded_recursion) text += ", with deeper recursion";
  if (has_times) text += "; " + time_text(node.time, node.doubt_ns);
  // The longest of calls whose times are mostly interpolated would say nothing.
  if (node.calls > 1 && node.doubt_ns / node.calls < node.longest_ns / 10)
    text += ", the longest " + duration_text(node.longest_ns);
  return text;
}

class calls_command final : public view_command {
  void declare_own(option_list& options) override {
    options.size("--depth", depth_, "Print only N levels");
    options.flag("--runtime", shows_runtime_, "Print the C runtime's inner calls and the PLT too");
  }

  int print(view_context& view) override {
    for (const thread_info& thread : view.threads) {
      // A resolver for each thread, or the places of all processes would pile up.
      resolver code(view.code.source(), view.code);
      const call_tree tree(code, thread.id,
                           shows_runtime_ ? call_detail::everything : call_detail::program);
      if (&thread != &view.threads.front()) view.out.line();
      const call_node& root = tree.root();
      view.out.line(thread_text(thread) + ": " + count_text(root.branches, "branch", "branches") +
                        (root.time.total_ns() > 0 ? " in " + activities_text(root.time) : ""),
                    style::heading);
      print_tree(view.out, code, thread.id, tree);
    }
    view.out.line();
    view.out.line(first_time(view.file) ? exactness_text(view.file, view.threads) +
                                              " ~ marks a sum that may be off by more than a tenth."
                                        : fmt::format("There are no durations: {}.", no_times_text),
                  style::faint);
    return 0;
  }

  void print_tree(output& out, resolver& code, thread_id thread, const call_tree& tree) const {
    for (std::vector<const call_node*> pending = {&tree.root()};
         !pending.empty() && !out.failed();) {
      const call_node& node = *pending.back();
      pending.pop_back();
      if (node.depth < depth_.value_or(UINT64_MAX))
        pending.insert(pending.end(), node.children.rbegin(), node.children.rend());
      if (!node.entry) continue;
      out.write(std::string(2 * node.depth, ' '));
      out.write(entry_text(code, thread, node.first_call, *node.entry), style::function);
      out.write(manner_text(node) + (node.entry->ambiguous ? " [ambiguous]" : ""));
      out.line("  " + tally_text(node, tree.root().time.total_ns() > 0), style::faint);
    }
  }

  std::optional<std::uint64_t> depth_;
  bool shows_runtime_ = false;
};

const registration<calls_command> register_calls("calls", "Print each thread's call tree");

}  // namespace
}  // namespace bts::tool
