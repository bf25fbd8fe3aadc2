// SPDX-License-Identifier: MIT
#include "export/executed_spans.hpp"

#include <algorithm>

namespace bts::exporting {

void for_each_span(export_job& job, const execution_counts& counts, const module_info* only,
                   const std::function<void(const range_count&, executed_span)>& visit) {
  std::uint64_t undecoded = 0;
  for (const range_count& range : counts.ranges) {
    if (only && !only->is_same_build(range.first->module)) continue;
    const instruction_counts decoded = count_instructions(job.code, {&range, 1});
    undecoded += decoded.undecoded_runs;
    for (executed_span rest = decoded.instructions; !rest.empty();) {
      const place& start = *rest.front().at;
      const auto end = std::ranges::find_if(rest, [&start](const instruction_count& next) {
        return next.at->function != start.function || next.at->module != start.module;
      });
      if (!only || only->is_same_build(start.module)) visit(range, {rest.begin(), end});
      rest = {end, rest.end()};
    }
  }
  if (undecoded > 0)
    job.summary.warnings.push_back(fmt::format(
        "{} runs of straight-line code are left out, since that code can't be had", undecoded));
}

}  // namespace bts::exporting
