// SPDX-License-Identifier: MIT
#include "export/binary_choice.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "maps/elf_identity.hpp"
#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts::exporting {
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
  const auto identity = file ? identify_elf(file.get(), 0) : std::nullopt;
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

result<const module_info*> choose_binary(export_job& job, const execution_counts& counts) {
  const module_list modules = files_that_ran(counts);
  const std::string& wanted = job.options.binary;
  const module_info* module =
      BTS_TRY(wanted.empty() ? find_program(job, modules) : find_named(wanted, modules));
  if (module->segments.empty())
    return make_error(error_code::not_found, module->path + " is missing or has changed",
                      "say where a copy of the traced build is");
  job.summary.binary = module->path;
  return module;
}

std::uint64_t image_base(const module_info& module) {
  return module.segments.front().address - module.segments.front().offset;
}

}  // namespace bts::exporting
