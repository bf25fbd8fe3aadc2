// SPDX-License-Identifier: MIT
// Callgrind's format, as "Callgrind Format Specification" in Valgrind's manual gives it.
#include <map>
#include <tuple>

#include <bts/escape.hpp>

#include "export/call_costs.hpp"
#include "export/executed_spans.hpp"

namespace bts::exporting {
namespace {

constexpr const char* unknown_name = "???";

// Names are written once and then referred to by number. That also keeps one that starts with a
// bracket from being misread.
class name_table {
 public:
  std::string operator()(const std::string& name) {
    const auto [known, is_new] = numbers_.try_emplace(name, numbers_.size() + 1);
    if (!is_new) return fmt::format("({})", known->second);
    return fmt::format("({}) {}", known->second, name.empty() ? unknown_name : printable(name));
  }

 private:
  std::map<std::string, std::size_t> numbers_;
};

struct profile_function;

struct profile_line {
  const place* at = nullptr;
  cost own;
  std::vector<std::pair<const call_total*, const profile_function*>> calls;
};

struct profile_function {
  std::string object;
  std::string name;
  std::string file;
  std::map<std::uint64_t, profile_line> lines;  // By address.
};

std::uint64_t address_in_file(const place& where) {
  return where.elf_address.value_or(where.address);
}

class callgrind_profile {
 public:
  explicit callgrind_profile(export_job& job) : job_(&job), counts_(job.count()) {
    for_each_span(job, counts_, nullptr, [this](const range_count& range, executed_span span) {
      calls_.note_length(range, span.size());
      for (const instruction_count& each : span) line_at(*each.at).own.instructions += each.count;
      total_.instructions += span.size() * range.count;
    });
    for (const edge_count& edge : counts_.edges) line_at(*edge.from).own.branches += edge.count;
    total_.branches = counts_.branches;
    for (const thread_info& thread : job.options.threads) walk_calls(job.code, thread.id, calls_);
    for (const call_total& call : calls_.totals())
      line_at(*call.site).calls.emplace_back(&call, &function_at(*call.entry));
  }

  void write() {
    job_->print("# callgrind format\nversion: 1\ncreator: btstrace\ncmd:");
    for (const std::string& word : job_->options.command) job_->print(" {}", printable(word));
    job_->print("\npositions: instr line\nevent: Ir : Instructions\nevent: Bt : Taken branches\n");
    job_->print("events: Ir Bt\nsummary: {} {}\n", total_.instructions, total_.branches);
    for (const auto& [key, function] : functions_) write_function(function);
  }

 private:
  // Code of no known function is lumped together for each file.
  profile_function& function_at(const place& where) {
    const function_info* whole = where.function ? where.function->whole : nullptr;
    profile_function*& cached = by_symbol_[{where.module, whole}];
    if (cached) return *cached;
    const std::string object = where.module ? where.module->path : "";
    const std::string name = !whole                     ? ""
                             : whole->signature.empty() ? whole->name
                                                        : whole->signature;
    const auto frames = job_->code.source_frames(where);
    const std::string file = frames.empty() ? "" : frames.back().file;
    cached = &functions_.try_emplace({object, file, name}, profile_function{object, name, file})
                  .first->second;
    return *cached;
  }

  profile_line& line_at(const place& where) {
    profile_line& line = function_at(where).lines[address_in_file(where)];
    line.at = &where;
    return line;
  }

  unsigned line_number(const place& where) {
    const auto frames = job_->code.source_frames(where);
    return frames.empty() ? 0 : frames.front().line;
  }

  void write_function(const profile_function& function) {
    job_->print("\nob={}\nfl={}\nfn={}\n", objects_(function.object), files_(function.file),
                names_(function.name));
    std::string file = function.file;
    for (const auto& [address, line] : function.lines) {
      const auto frames = job_->code.source_frames(*line.at);
      const std::string& here = frames.empty() ? function.file : frames.front().file;
      if (here != file) job_->print("{}={}\n", here == function.file ? "fe" : "fi", files_(here));
      file = here;
      const std::string position = fmt::format("{:#x} {}", address, line_number(*line.at));
      job_->print("{} {} {}\n", position, line.own.instructions, line.own.branches);
      for (const auto& [call, callee] : line.calls) write_call(position, *call, *callee);
    }
  }

  void write_call(const std::string& position, const call_total& call,
                  const profile_function& callee) {
    job_->print("cob={}\ncfi={}\ncfn={}\n", objects_(callee.object), files_(callee.file),
                names_(callee.name));
    job_->print("calls={} {:#x} {}\n", call.calls, address_in_file(*call.entry),
                line_number(*call.entry));
    job_->print("{} {} {}\n", position, call.inclusive.instructions, call.inclusive.branches);
  }

  export_job* job_;
  execution_counts counts_;
  call_costs calls_;
  cost total_;
  std::map<std::tuple<std::string, std::string, std::string>, profile_function> functions_;
  std::map<std::pair<const module_info*, const function_info*>, profile_function*> by_symbol_;
  name_table objects_;
  name_table files_;
  name_table names_;
};

}  // namespace

void write_callgrind(export_job& job) {
  callgrind_profile(job).write();
}

}  // namespace bts::exporting
