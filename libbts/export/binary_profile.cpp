// SPDX-License-Identifier: MIT
// The profiles of one binary that BOLT, AutoFDO and llvm-profgen read. They hold the same counts,
// and each writes addresses from another base.
#include <algorithm>
#include <map>

#include "export/binary_choice.hpp"
#include "export/executed_spans.hpp"

namespace bts::exporting {
namespace {

using address_pair = std::pair<std::uint64_t, std::uint64_t>;

// The end of a branch that lies in other code.
constexpr std::uint64_t outside = ~std::uint64_t{0};

// By ELF address, added up over all the times that the binary was mapped.
struct binary_profile {
  std::map<address_pair, std::uint64_t> branches;
  std::map<address_pair, std::uint64_t> ranges;  // From the first instruction to the last.
  std::map<std::uint64_t, std::uint64_t> instructions;
};

binary_profile profile_of(export_job& job, const execution_counts& counts,
                          const module_info* binary) {
  const auto address_of = [binary](const place* where) {
    return binary->is_same_build(where->module) ? where->elf_address.value_or(outside) : outside;
  };
  binary_profile profile;
  for (const edge_count& edge : counts.edges)
    profile.branches[{address_of(edge.from), address_of(edge.to)}] += edge.count;
  profile.branches.erase({outside, outside});
  for_each_span(job, counts, binary, [&](const range_count& range, executed_span span) {
    // No reader has a use for these, and BOLT counts them as contradicting its disassembly.
    const function_info* function = span.front().at->function;
    if (function && function->origin == function_origin::plt_entry) return;
    const address_pair bounds{address_of(span.front().at), address_of(span.back().at)};
    if (bounds.first == outside || bounds.second == outside) return;
    profile.ranges[bounds] += range.count;
    for (const instruction_count& each : span)
      profile.instructions[address_of(each.at)] += each.count;
  });
  return profile;
}

// BOLT takes an address that is in no function, such as 0, for code of another file.
void write_bolt(export_job& job, const binary_profile& profile) {
  const auto shown = [](std::uint64_t address) { return address == outside ? 0 : address; };
  for (const auto& [ends, count] : profile.branches)
    job.print("B {:x} {:x} {} 0\n", shown(ends.first), shown(ends.second), count);
  for (const auto& [ends, count] : profile.ranges)
    job.print("F {:x} {:x} {}\n", ends.first, ends.second, count);
}

void write_section(export_job& job, const std::map<address_pair, std::uint64_t>& counts,
                   std::string_view joint, std::uint64_t base) {
  job.print("{}\n", counts.size());
  for (const auto& [ends, count] : counts)
    job.print("{:x}{}{:x}:{}\n", ends.first - base, joint, ends.second - base, count);
}

// Branches that enter the binary count towards their function, so they stay, with a source that
// is in no function.
std::map<address_pair, std::uint64_t> arriving_branches(const binary_profile& profile,
                                                        std::uint64_t external_source) {
  std::map<address_pair, std::uint64_t> arriving;
  for (const auto& [ends, count] : profile.branches)
    if (ends.second != outside)
      arriving[{ends.first == outside ? external_source : ends.first, ends.second}] += count;
  return arriving;
}

void write_autofdo(export_job& job, const binary_profile& profile, const module_info& binary) {
  const std::uint64_t base = image_base(binary);
  write_section(job, profile.ranges, "-", base);
  job.print("{}\n", profile.instructions.size());
  for (const auto& [address, count] : profile.instructions)
    job.print("{:x}:{}\n", address - base, count);
  write_section(job, arriving_branches(profile, base), "->", base);
}

void write_llvm_profgen(export_job& job, const binary_profile& profile, const module_info& binary) {
  constexpr std::uint64_t page_size = 0x1000;
  constexpr std::uint64_t external_address = 1;  // llvm-profgen's own mark.
  const auto text = std::ranges::find_if(binary.segments, &elf_segment::executable);
  const std::uint64_t base = text == binary.segments.end() ? 0 : text->address & ~(page_size - 1);
  write_section(job, profile.ranges, "-", base);
  write_section(job, arriving_branches(profile, external_address), "->", base);
}

}  // namespace

result<void> write_binary_profile(export_job& job) {
  const execution_counts counts = job.count();
  const module_info* binary = BTS_TRY(choose_binary(job, counts));
  const binary_profile profile = profile_of(job, counts, binary);
  if (job.options.format == export_format::bolt)
    write_bolt(job, profile);
  else if (job.options.format == export_format::autofdo)
    write_autofdo(job, profile, *binary);
  else
    write_llvm_profgen(job, profile, *binary);
  return {};
}

}  // namespace bts::exporting
