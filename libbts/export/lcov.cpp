// SPDX-License-Identifier: MIT
// Coverage as an lcov tracefile, which geninfo(1) describes. The trace tells what ran. What could
// have run comes from decoding each function of the binary that has source lines.
#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include <bts/escape.hpp>

#include "analysis/resolver_state.hpp"
#include "export/export_job.hpp"
#include "support/errors.hpp"
#include "x86/instruction.hpp"

namespace bts {
namespace exporting {

struct branch_coverage {
  std::uint64_t runs = 0;
  std::uint64_t taken = 0;
};

struct function_coverage {
  unsigned line = 0;
  std::uint64_t calls = 0;
};

struct source_coverage {
  std::map<std::string, function_coverage> functions;  // By symbol.
  std::map<unsigned, std::uint64_t> lines;
  // By the line, and the branch's position among that line's in the binary.
  std::map<std::pair<unsigned, unsigned>, branch_coverage> branches;
};

using coverage_by_path = std::map<std::string, source_coverage>;

namespace {

// What ran of one binary, by ELF address.
struct address_counts {
  using count_map = std::unordered_map<std::uint64_t, std::uint64_t>;
  static std::uint64_t at(const count_map& counts, std::uint64_t address) {
    const auto found = counts.find(address);
    return found == counts.end() ? 0 : found->second;
  }

  count_map runs;
  count_map taken;
  count_map loops_to_entry;  // Jumps within a function to its start, which are no calls of it.
};

address_counts count_by_address(export_job& job, const execution_counts& counts,
                                const module_info& binary) {
  address_counts found;
  job.for_each_span(counts, &binary, [&](const range_count&, executed_span span) {
    for (const instruction_count& each : span)
      if (each.at->elf_address) found.runs[*each.at->elf_address] += each.count;
  });
  for (const auto& [from, to, kind, count] : counts.edges) {
    if (!binary.is_same_build(from->module) || !from->elf_address) continue;
    found.taken[*from->elf_address] += count;
    const bool is_jump = kind == branch_kind::conditional || kind == branch_kind::jump;
    if (is_jump && to->is_function_entry() && from->function &&
        from->function->whole == to->function)
      found.loops_to_entry[to->function->start] += count;
  }
  return found;
}

// A line may have been compiled many times: in each instance of a template, and wherever it was
// inlined. Each copy ran as often as its busiest instruction, and the copies add up. The line of an
// inlined call takes the least busy instruction that ran instead, or it would count a loop within.
class binary_coverage {
 public:
  binary_coverage(code_module& binary, address_counts counts, coverage_by_path& sources)
      : binary_(&binary), counts_(std::move(counts)), sources_(&sources) {}

  // Returns whether any code has a line.
  bool add_all() {
    for (const function_info* function : binary_->functions().all()) add_function(*function);
    for (const auto& [copy, count] : copies_)
      std::get<source_coverage*>(copy)->lines[std::get<unsigned>(copy)] +=
          std::max(count.own, count.inlined_call);
    return !copies_.empty();
  }

 private:
  // The function, a hash of the inlined calls around the line, and the line.
  using line_copy = std::tuple<const function_info*, std::uint64_t, source_coverage*, unsigned>;
  struct copy_count {
    std::uint64_t own = 0;
    std::uint64_t inlined_call = 0;
  };

  void add_function(const function_info& function) {
    const elf_image& image = *binary_->binary();
    const auto rest = image.at_address(function.start);
    const auto code = rest.first(std::min(rest.size(), function.size));
    instruction decoded;
    for (std::size_t offset = 0;
         offset < code.size() &&
         decode(code.subspan(offset), function.start + offset, image.is_32_bit(), decoded);
         offset += decoded.length()) {
      // Padding has the line of whatever precedes it.
      if (decoded.is_padding() && offset > 0) continue;
      const std::vector<source_frame> frames = binary_->read_source_frames(decoded.address);
      if (frames.empty() || frames[0].line == 0) continue;
      const std::uint64_t runs = address_counts::at(counts_.runs, decoded.address);
      if (offset == 0 && function.whole == &function) add_entry(function, frames.back(), runs);
      if (decoded.kind == branch_kind::conditional) add_branch(decoded.address, frames[0], runs);
      add_lines(*function.whole, frames, runs);
    }
  }

  void add_entry(const function_info& function, const source_frame& frame, std::uint64_t runs) {
    function_coverage& covered = (*sources_)[frame.file].functions[function.symbol];
    covered.line = frame.line;
    covered.calls +=
        runs - std::min(runs, address_counts::at(counts_.loops_to_entry, function.start));
  }

  void add_branch(std::uint64_t address, const source_frame& frame, std::uint64_t runs) {
    source_coverage& source = (*sources_)[frame.file];
    branch_coverage& covered =
        source.branches[{frame.line, branches_seen_[{&source, frame.line}]++}];
    // After a gap, a branch may be known and the way to it not.
    const std::uint64_t taken = address_counts::at(counts_.taken, address);
    covered.runs += std::max(runs, taken);
    covered.taken += taken;
  }

  void add_lines(const function_info& function, std::span<const source_frame> frames,
                 std::uint64_t runs) {
    std::uint64_t callers = 0;
    for (std::size_t depth = frames.size(); depth-- > 0;) {
      if (frames[depth].line == 0) continue;
      source_coverage& source = (*sources_)[frames[depth].file];
      copy_count& count = copies_[{&function, callers, &source, frames[depth].line}];
      if (depth == 0)
        count.own = std::max(count.own, runs);
      else if (runs > 0 && (count.inlined_call == 0 || runs < count.inlined_call))
        count.inlined_call = runs;
      callers = mix_words(callers, word_of(&source), frames[depth].line);
    }
  }

  code_module* binary_;
  address_counts counts_;
  coverage_by_path* sources_;
  std::map<line_copy, copy_count> copies_;
  std::map<std::pair<const source_coverage*, unsigned>, unsigned> branches_seen_;
};

void append_source(const std::string& path, const source_coverage& source, std::string& text) {
  const auto out = std::back_inserter(text);
  const auto field = [](const std::string& symbol) {
    std::string name = printable(symbol);
    std::ranges::replace(name, ',', ';');
    return name;
  };
  fmt::format_to(out, "TN:\nSF:{}\n", printable(path));
  std::size_t hit = 0;
  for (const auto& [symbol, function] : source.functions)
    fmt::format_to(out, "FN:{},{}\n", function.line, field(symbol));
  for (const auto& [symbol, function] : source.functions) {
    fmt::format_to(out, "FNDA:{},{}\n", function.calls, field(symbol));
    hit += function.calls > 0;
  }
  fmt::format_to(out, "FNF:{}\nFNH:{}\n", source.functions.size(), std::exchange(hit, 0));
  for (const auto& [position, branch] : source.branches) {
    int way = 0;
    for (const std::uint64_t count : {branch.runs - branch.taken, branch.taken}) {
      fmt::format_to(out, "BRDA:{},{},{},{}\n", position.first, position.second, way++,
                     branch.runs == 0 ? "-" : std::to_string(count));
      hit += count > 0;
    }
  }
  fmt::format_to(out, "BRF:{}\nBRH:{}\n", 2 * source.branches.size(), std::exchange(hit, 0));
  for (const auto& [line, count] : source.lines) {
    fmt::format_to(out, "DA:{},{}\n", line, count);
    hit += count > 0;
  }
  fmt::format_to(out, "LF:{}\nLH:{}\nend_of_record\n", source.lines.size(), hit);
}

}  // namespace
}  // namespace exporting

struct lcov_report::implementation {
  exporting::coverage_by_path sources;
};

lcov_report::lcov_report() : state_(std::make_unique<implementation>()) {}
lcov_report::lcov_report(lcov_report&&) noexcept = default;
lcov_report& lcov_report::operator=(lcov_report&&) noexcept = default;
lcov_report::~lcov_report() = default;

result<export_summary> lcov_report::add(resolver& code, const export_options& options) {
  using namespace exporting;
  const export_output no_output;
  export_job job(code, options, no_output, UINT64_MAX);
  const execution_counts counts = job.count();
  code_module& binary = code.internals().modules().own(*BTS_TRY(job.choose_binary(counts)));
  if (!binary_coverage(binary, count_by_address(job, counts, binary), state_->sources).add_all())
    return make_error(error_code::not_found, binary.path + " has no source lines",
                      "build it with -g, or say where its debug file is");
  return std::move(job.summary);
}

result<void> lcov_report::write(const export_output& output) const {
  for (const auto& [path, source] : state_->sources) {
    std::string text;
    exporting::append_source(path, source, text);
    BTS_TRY(output(text));
  }
  return {};
}

}  // namespace bts
