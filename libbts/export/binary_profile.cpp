// SPDX-License-Identifier: MIT
// The profiles of one binary that BOLT, AutoFDO and llvm-profgen read. They hold the same counts,
// and each writes addresses from another base.
#include <algorithm>
#include <map>

#include "export/export_job.hpp"
#include "support/address_range.hpp"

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
  // The branches that led to the start of a function, other than a loop within it.
  std::map<address_pair, std::uint64_t> function_entries;
};

bool is_in_plt(const place& where) {
  return where.function && where.function->origin == function_origin::plt_entry;
}

// AutoFDO counts an entry only if it comes from a function of the binary. Any other, such as a call
// from a library, through the PLT or for a signal, is given as a branch from the entry to itself.
template <typename AddressOf>
std::map<address_pair, std::uint64_t> count_function_entries(const execution_counts& counts,
                                                             AddressOf address_of) {
  const auto is_entry = [&](const place* where) {
    return address_of(where) != outside && where->is_function_entry() && !is_in_plt(*where);
  };
  std::map<address_pair, std::uint64_t> entries;
  std::map<std::uint64_t, std::int64_t> from_elsewhere;
  for (const range_count& range : counts.ranges)
    if (is_entry(range.first))
      from_elsewhere[address_of(range.first)] += static_cast<std::int64_t>(range.count);
  for (const edge_count& edge : counts.edges) {
    if (!is_entry(edge.to) || address_of(edge.from) == outside || is_in_plt(*edge.from)) continue;
    from_elsewhere[address_of(edge.to)] -= static_cast<std::int64_t>(edge.count);
    const bool is_call = edge.kind == branch_kind::call || edge.kind == branch_kind::indirect_call;
    if (is_call || edge.from->function != edge.to->function)
      entries[{address_of(edge.from), address_of(edge.to)}] += edge.count;
  }
  for (const auto& [address, count] : from_elsewhere)
    if (count > 0) entries[{address, address}] += count;
  return entries;
}

binary_profile profile_of(export_job& job, const execution_counts& counts,
                          const module_info* binary) {
  const auto address_of = [binary](const place* where) {
    return binary->is_same_build(where->module) ? where->elf_address.value_or(outside) : outside;
  };
  binary_profile profile;
  for (const edge_count& edge : counts.edges)
    profile.branches[{address_of(edge.from), address_of(edge.to)}] += edge.count;
  profile.branches.erase({outside, outside});
  profile.function_entries = count_function_entries(counts, address_of);
  job.for_each_span(counts, binary, [&](const range_count& range, executed_span span) {
    // No reader has a use for these, and BOLT counts them as contradicting its disassembly.
    if (is_in_plt(*span.front().at)) return;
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

const elf_segment& first_code_segment(const module_info& binary) {
  const auto found = std::ranges::find_if(binary.segments, &elf_segment::executable);
  return found == binary.segments.end() ? binary.segments.front() : *found;
}

// AutoFDO 0.19 adds the start of the image to what it reads. Later versions take it for an offset
// in the file. That differs where a linker, such as lld, shifts the code against its offset.
void write_autofdo(export_job& job, const binary_profile& profile, const module_info& binary) {
  const elf_segment& code = first_code_segment(binary);
  const std::uint64_t offset_base = code.address - code.offset;
  const bool wants_offsets = job.options.format == export_format::autofdo_offsets;
  const std::uint64_t base = wants_offsets ? offset_base : image_base(binary);
  if (base != offset_base)
    job.summary.warnings.push_back("for the layout of " + binary.name +
                                   ", this suits AutoFDO 0.19 alone; later versions need the "
                                   "format autofdo-offsets");
  write_section(job, profile.ranges, "-", base);
  job.print("{}\n", profile.instructions.size());
  for (const auto& [address, count] : profile.instructions)
    job.print("{:x}:{}\n", address - base, count);
  write_section(job, profile.function_entries, "->", base);
}

void write_llvm_profgen(export_job& job, const binary_profile& profile, const module_info& binary) {
  constexpr std::uint64_t external_address = 1;  // llvm-profgen's own mark.
  const std::uint64_t base = page_floor(first_code_segment(binary).address);
  // Branches that enter the binary count towards their function, so they stay.
  std::map<address_pair, std::uint64_t> arriving;
  for (const auto& [ends, count] : profile.branches)
    if (ends.second != outside)
      arriving[{ends.first == outside ? external_address : ends.first, ends.second}] += count;
  write_section(job, profile.ranges, "-", base);
  write_section(job, arriving, "->", base);
}

}  // namespace

result<void> write_binary_profile(export_job& job) {
  const execution_counts counts = job.count();
  const module_info* binary = BTS_TRY(job.choose_binary(counts));
  const binary_profile profile = profile_of(job, counts, binary);
  if (job.options.format == export_format::bolt)
    write_bolt(job, profile);
  else if (job.options.format == export_format::llvm_profgen)
    write_llvm_profgen(job, profile, *binary);
  else
    write_autofdo(job, profile, *binary);
  return {};
}

}  // namespace bts::exporting
