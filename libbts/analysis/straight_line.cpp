// SPDX-License-Identifier: MIT
#include "analysis/straight_line.hpp"

namespace bts {
namespace {

std::optional<std::uint64_t> if_known(std::uint64_t pc) {
  return pc != 0 ? std::optional(pc) : std::nullopt;
}

struct line_cutter {
  using answer = std::optional<flow_cut>;
  answer operator()(const thread_started& start) const { return flow_cut{{}, if_known(start.pc)}; }
  answer operator()(const program_executed& exec) const { return flow_cut{{}, if_known(exec.pc)}; }
  answer operator()(const thread_ended& end) const { return flow_cut{if_known(end.pc), {}}; }
  answer operator()(const signal_delivered& signal) const {
    return flow_cut{signal.pc, if_known(signal.handler)};
  }
  answer operator()(const signal_returned& move) const { return flow_cut{move.from, move.to}; }
  answer operator()(const pc_moved& move) const { return flow_cut{move.from, move.to}; }
  answer operator()(const rseq_aborted& move) const { return flow_cut{move.from, move.to}; }
  answer operator()(const code_mapped&) const { return std::nullopt; }
  answer operator()(const code_unmapped&) const { return std::nullopt; }
  answer operator()(const code_saved&) const { return std::nullopt; }
};

}  // namespace

std::optional<flow_cut> cut_by(const event& happened) {
  return std::visit(line_cutter{}, happened.what);
}

}  // namespace bts
