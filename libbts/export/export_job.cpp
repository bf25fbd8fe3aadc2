// SPDX-License-Identifier: MIT
#include "export/export_job.hpp"

#include <array>

#include "support/errors.hpp"

namespace bts {
namespace exporting {

void export_job::flush() {
  if (status_) status_ = (*output_)(buffer_);
  buffer_.clear();
}

result<export_summary> export_job::finish() {
  flush();
  BTS_TRY(status_);
  return std::move(summary);
}

execution_counts export_job::count() {
  std::vector<thread_id> ids;
  ids.reserve(options.threads.size());
  for (const thread_info& thread : options.threads) ids.push_back(thread.id);
  execution_counts counts = count_execution(code, ids);
  if (counts.gaps > 0)
    summary.warnings.push_back(fmt::format(
        "the trace has {} gap records, and what ran there is not counted", counts.gaps));
  return counts;
}

std::string function_label(const place& where) {
  if (where.function) return where.function->name;
  if (!where.module || !where.module->has_file) return hex(where.address);
  return where.module->name + "+" + hex(where.file_offset);
}

}  // namespace exporting

std::string_view name(export_format format) {
  constexpr std::array names{"perfetto", "folded",  "callgrind",   "drcov",
                             "bolt",     "autofdo", "llvm-profgen"};
  static_assert(names.size() == std::size(all_export_formats));
  return names[static_cast<std::size_t>(format)];
}

std::optional<export_format> parse_export_format(std::string_view text) {
  for (const export_format format : all_export_formats)
    if (name(format) == text) return format;
  return std::nullopt;
}

result<export_summary> export_trace(resolver& code, const export_options& options,
                                    const export_output& output) {
  using namespace exporting;
  export_job job(code, options, output);
  switch (options.format) {
    case export_format::perfetto:
      write_perfetto(job);
      break;
    case export_format::folded:
      write_folded(job);
      break;
    case export_format::callgrind:
      write_callgrind(job);
      break;
    case export_format::drcov:
      BTS_TRY(write_drcov(job));
      break;
    case export_format::bolt:
    case export_format::autofdo:
    case export_format::llvm_profgen:
      BTS_TRY(write_binary_profile(job));
  }
  return job.finish();
}

}  // namespace bts
