// SPDX-License-Identifier: MIT
#include "export/export_job.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "analysis/resolver_state.hpp"
#include "maps/elf_identity.hpp"
#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts {
namespace exporting {
namespace {

using module_list = std::vector<const module_info*>;

module_list files_that_ran(const execution_counts& counts) {
  module_list modules;
  for (const edge_count& edge : counts.edges)
    for (const module_info* module : {edge.from->module, edge.to->module})
      if (module && (module->has_file || !module->build_id.empty()) &&
          std::ranges::find(modules, module) == modules.end())
        modules.push_back(module);
  return modules;
}

error no_such_binary(const std::string& message, const module_list& modules) {
  constexpr std::size_t most_listed = 12;
  std::string names;
  for (std::size_t index = 0; index < std::min(modules.size(), most_listed); ++index)
    names += (index > 0 ? ", " : "") + modules[index]->name;
  if (modules.size() > most_listed) names += " and more";
  return make_error(error_code::not_found, message,
                    names.empty() ? "" : "the trace has branches in " + names);
}

bytes build_id_at(const std::string& path) {
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode)) return {};
  const unique_fd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const auto identity = file ? identify_elf(file.get(), file_position{}) : std::nullopt;
  return identity ? identity->build_id : bytes();
}

// A file that is there is the one that the profile will be applied to, so only its build id counts.
result<const module_info*> find_named(const std::string& path, const module_list& modules) {
  const bytes build_id = build_id_at(path);
  char buffer[PATH_MAX];
  const std::string real_path = realpath(path.c_str(), buffer) ? buffer : path;
  const std::string file_name = path.substr(path.rfind('/') + 1);
  const auto same_build = std::ranges::find(modules, build_id, &module_info::build_id);
  if (!build_id.empty() && same_build != modules.end()) return *same_build;

  auto found = std::ranges::find(modules, real_path, &module_info::path);
  if (found == modules.end()) found = std::ranges::find(modules, file_name, &module_info::name);
  if (found == modules.end()) return no_such_binary("no code of " + path + " ran", modules);
  if (!build_id.empty())
    return make_error(error_code::not_found, path + " is not the build that was traced",
                      "record it again");
  return *found;
}

// What a thread executed last. A program that was there from the start is the first file to be
// announced, since it lies below its libraries.
std::string program_of(std::span<const event> events) {
  std::string path;
  std::uint64_t start = 0;
  for (const event& happened : events) {
    if (const auto* executed = std::get_if<program_executed>(&happened.what)) {
      path = executed->path;
      start = 0;
    }
    // A thread begins with the libraries that were unloaded before it.
    const auto* unmapped = std::get_if<code_unmapped>(&happened.what);
    if (unmapped && unmapped->start == start && happened.sequence == events.front().sequence)
      path.clear();
    const auto* mapped = std::get_if<code_mapped>(&happened.what);
    if (path.empty() && mapped && (mapped->mapping->has_file || !mapped->mapping->build_id.empty()))
      std::tie(path, start) = std::tie(mapped->mapping->path, mapped->mapping->start);
  }
  return path;
}

result<const module_info*> find_program(export_job& job, const module_list& modules) {
  if (job.options.threads.empty()) return no_such_binary("the trace has no threads", {});
  const std::string path = program_of(job.code.source().events(job.options.threads.front().id));
  const auto found = std::ranges::find(modules, path, &module_info::path);
  if (found != modules.end()) return *found;
  return no_such_binary("name a binary, since no code of the program " + path + " ran", modules);
}

}  // namespace

void export_job::flush() {
  if (status_) status_ = (*output_)(buffer_);
  buffer_.clear();
}

void export_job::warn_of_size(std::uint64_t whole_size, std::string_view loss) {
  summary.warnings.push_back(
      fmt::format("{}, since the whole would take some {} kB; a size limit of 0 keeps everything",
                  loss, whole_size / 1000));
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
  execution_counts counts = count_execution_by_file(code, ids);
  if (counts.gaps > 0)
    summary.warnings.push_back(fmt::format(
        "the trace has {} gap records, and what ran there is not counted", counts.gaps));
  return counts;
}

void export_job::for_each_span(
    const execution_counts& counts, const module_info* only,
    const std::function<void(const range_count&, executed_span)>& visit) {
  std::uint64_t undecoded = 0;
  for (const range_count& range : counts.ranges) {
    if (only && !only->is_same_build(range.first->module)) continue;
    const instruction_counts decoded = count_instructions(code, {&range, 1});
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
    summary.warnings.push_back(fmt::format(
        "{} runs of straight-line code are left out, since that code can't be had", undecoded));
}

result<const module_info*> export_job::choose_binary(const execution_counts& counts) {
  const module_list modules = files_that_ran(counts);
  const std::string& wanted = options.binary;
  const module_info* module =
      BTS_TRY(wanted.empty() ? find_program(*this, modules) : find_named(wanted, modules));
  if (module->segments.empty())
    return make_error(error_code::not_found, module->path + " is missing or has changed",
                      "say where a copy of the traced build is");
  summary.binary = module->path;
  return module;
}

std::uint64_t image_base(const module_info& module) {
  return module.segments.front().address - module.segments.front().offset;
}

// Each process has places of its own, so a trace of many is walked with one resolver after another.
void export_job::walk(thread_id thread, call_observer& observer) {
  constexpr std::size_t most_places_kept = 1 << 17;
  if (!walk_resolver_ || walk_resolver_->internals().place_count() > most_places_kept)
    walk_resolver_.emplace(code.source(), code);
  walk_calls(*walk_resolver_, thread, observer);
}

const std::string& export_job::label_of(const place& where) {
  const auto intern = [this](const std::string& text) { return &*labels_.insert(text).first; };
  if (where.function) {
    const std::string*& label = function_labels_[where.function];
    if (!label) label = intern(where.function->whole->name);
    return *label;
  }
  if (!where.module || !where.module->has_file) return *intern(hex(where.address));
  return *intern(where.module->name + "+" + hex(where.file_offset));
}

}  // namespace exporting

std::string_view name(export_format format) {
  constexpr std::array names{"perfetto", "folded",       "callgrind",       "drcov", "bolt",
                             "autofdo",  "llvm-profgen", "autofdo-offsets", "lcov"};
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
  return export_trace(code, options, output, {.max_bytes = 0});
}

result<export_summary> export_trace(resolver& code, const export_options& options,
                                    const export_output& output, const export_limits& limits) {
  using namespace exporting;
  export_job job(code, options, output, limits.max_bytes == 0 ? UINT64_MAX : limits.max_bytes);
  switch (options.format) {
    case export_format::perfetto:
      BTS_TRY(write_perfetto(job, limits));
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
    case export_format::autofdo_offsets:
    case export_format::llvm_profgen:
      BTS_TRY(write_binary_profile(job));
      break;
    case export_format::lcov: {
      lcov_report report;
      export_summary summary = BTS_TRY(report.add(code, options));
      BTS_TRY(report.write(output));
      return summary;
    }
  }
  return job.finish();
}

}  // namespace bts
