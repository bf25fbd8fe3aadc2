// SPDX-License-Identifier: MIT
// DynamoRIO's coverage log, version 2: a table of files in text, then the blocks that ran.
#include <algorithm>
#include <limits>
#include <set>

#include <bts/escape.hpp>

#include "export/export_job.hpp"

namespace bts::exporting {
namespace {

struct drcov_block {
  std::uint32_t offset;  // From the base of the file's image.
  std::uint16_t size;
  std::uint16_t module;
  auto operator<=>(const drcov_block&) const = default;
};

struct drcov_module {
  const module_info* info;
  std::uint64_t base;  // Where it was first seen.
};

class coverage {
 public:
  void add(executed_span span) {
    const place& first = *span.front().at;
    if (!first.module || !first.module->has_file || !first.elf_address) return;
    const std::uint64_t start = *first.elf_address - image_base(*first.module);
    const std::uint64_t end = start + span.back().at->address + span.back().length - first.address;
    const std::size_t id = id_of(*first.module, first.address - start);
    if (end > std::numeric_limits<std::uint32_t>::max() || id > max_u16) {
      is_partial_ = true;
      return;
    }
    for (std::uint64_t offset = start; offset < end; offset += max_u16)
      blocks_.insert({static_cast<std::uint32_t>(offset),
                      static_cast<std::uint16_t>(std::min(end - offset, max_u16)),
                      static_cast<std::uint16_t>(id)});
  }

  void write(export_job& job) const {
    job.print("DRCOV VERSION: 2\nDRCOV FLAVOR: drcov\n");
    job.print("Module Table: version 2, count {}\nColumns: id, base, end, entry, path\n",
              modules_.size());
    for (std::size_t id = 0; id < modules_.size(); ++id) {
      const auto& [info, base] = modules_[id];
      const elf_segment& last = info->segments.back();
      const std::uint64_t size = last.address + last.memory_size - image_base(*info);
      job.print("{:3}, {:#018x}, {:#018x}, {:#018x}, {}\n", id, base, base + size, 0,
                printable(info->path));
    }
    job.print("BB Table: {} bbs\n", blocks_.size());
    for (const drcov_block& block : blocks_)
      job.print("{}", std::string_view(reinterpret_cast<const char*>(&block), sizeof block));
    if (is_partial_)
      job.summary.warnings.emplace_back("some code lies beyond what drcov can address");
  }

 private:
  static constexpr std::uint64_t max_u16 = std::numeric_limits<std::uint16_t>::max();

  std::size_t id_of(const module_info& module, std::uint64_t base) {
    const auto known = std::ranges::find_if(
        modules_, [&](const drcov_module& each) { return module.is_same_build(each.info); });
    if (known != modules_.end()) return known - modules_.begin();
    modules_.push_back({&module, base});
    return modules_.size() - 1;
  }

  std::vector<drcov_module> modules_;
  std::set<drcov_block> blocks_;
  bool is_partial_ = false;
};

}  // namespace

result<void> write_drcov(export_job& job) {
  const execution_counts counts = job.count();
  const module_info* only = nullptr;
  if (!job.options.binary.empty()) only = BTS_TRY(job.choose_binary(counts));
  coverage covered;
  job.for_each_span(counts, only,
                    [&](const range_count&, executed_span span) { covered.add(span); });
  covered.write(job);
  return {};
}

}  // namespace bts::exporting
