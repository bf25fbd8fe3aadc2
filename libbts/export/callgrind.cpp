// SPDX-License-Identifier: MIT
// Callgrind's format, as "Callgrind Format Specification" in Valgrind's manual gives it.
#include <map>
#include <tuple>

#include <bts/call_stack.hpp>
#include <bts/escape.hpp>

#include "analysis/resolver_state.hpp"
#include "export/export_job.hpp"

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

struct cost {
  std::uint64_t instructions = 0;
  std::uint64_t branches = 0;
};

// All the calls from one instruction to one entry, with all that they called in turn.
struct call_sum {
  known_place site;  // Copies, which outlast the walk.
  known_place entry;
  std::uint64_t count = 0;
  cost inclusive;
};

// Two places, each told by its file and offset, so that all runs of a program give the same key.
struct code_pair {
  code_pair() = default;
  code_pair(const place& a, const place& b) : first(position_of(a)), second(position_of(b)) {}
  bool operator==(const code_pair&) const = default;
  [[nodiscard]] std::uint64_t hash() const {
    return mix_words(word_of(first.first), first.second, second.second);
  }

  using position = std::pair<const void*, std::uint64_t>;
  static position position_of(const place& where) {
    return where.elf_address ? position(where.module, *where.elf_address)
                             : position(where.mapping, where.address);
  }
  position first, second;
};

// Works out what each call cost. A range that ends at an event and not at a branch is charged to
// no call.
class call_costs final : public call_observer {
 public:
  // Call for the parts of every range, before the walk.
  void note_length(const range_count& range, std::size_t instructions) {
    if (!range.ends_in_branch) return;
    // Code that was rewritten gives several ranges with the same ends. The last one stands for all.
    range_length& length = lengths_.find_or_add({*range.first, *range.last}).first;
    if (length.range != &range) length = {&range, 0};
    length.instructions += instructions;
  }

  void on_enter(call_stack stack, sequence_number /*now*/, bool resumed) override {
    const call_frame& frame = stack.back();
    if (frame.origin == frame_origin::signal && !resumed) range_start_ = frame.entry;
    if (stack.size() == 1) return open_.push_back({no_caller, spent_});
    const place* site = frame.call_site ? frame.call_site : stack[stack.size() - 2].entry;
    const auto [index, is_new] = sum_indexes_.find_or_add({*site, *frame.entry});
    if (is_new) {
      index = sums_.size();
      sums_.push_back({known(*site), known(*frame.entry)});
    }
    if (is_new || !resumed) ++sums_[index].count;
    open_.push_back({index, spent_});
  }

  void on_leave(call_stack stack, sequence_number /*now*/, frame_end /*why*/) override {
    if (stack.back().origin == frame_origin::signal) range_start_ = stack.back().call_site;
    const auto [index, at_entry] = open_.back();
    open_.pop_back();
    if (index == no_caller) return;
    sums_[index].inclusive.instructions += spent_.instructions - at_entry.instructions;
    sums_[index].inclusive.branches += spent_.branches - at_entry.branches;
  }

  void on_branch(call_stack /*stack*/, const resolved_branch& taken) override {
    const std::uint64_t length =
        range_start_ ? lengths_.find_or_add({*range_start_, *taken.from}).first.instructions : 0;
    spent_.instructions += std::max<std::uint64_t>(length, 1);
    ++spent_.branches;
    range_start_ = taken.to;
  }

  void begin_thread() { range_start_ = nullptr; }
  // In order of first appearance.
  [[nodiscard]] const std::vector<call_sum>& sums() const { return sums_; }

 private:
  struct range_length {
    const range_count* range = nullptr;
    std::uint64_t instructions = 0;
  };
  struct open_call {
    std::size_t sum_index;  // no_caller for an outermost frame.
    cost at_entry;
  };
  static constexpr std::size_t no_caller = SIZE_MAX;

  flat_map<code_pair, range_length> lengths_;
  flat_map<code_pair, std::size_t> sum_indexes_;
  std::vector<call_sum> sums_;
  std::vector<open_call> open_;
  const place* range_start_ = nullptr;
  cost spent_;
};

struct profile_function;

struct profile_instruction {
  const place* at = nullptr;
  cost own;
  std::vector<std::pair<const call_sum*, const profile_function*>> calls;
};

struct profile_function {
  std::string object;
  std::string name;
  std::string file;
  std::map<std::uint64_t, profile_instruction> instructions;  // By address.
};

std::uint64_t address_in_file(const place& where) {
  return where.elf_address.value_or(where.address);
}

class callgrind_profile {
 public:
  explicit callgrind_profile(export_job& job) : job_(&job), counts_(job.count()) {
    job.for_each_span(counts_, nullptr, [this](const range_count& range, executed_span span) {
      calls_.note_length(range, span.size());
      for (const instruction_count& each : span)
        instruction_at(*each.at).own.instructions += each.count;
      whole_cost_.instructions += span.size() * range.count;
    });
    for (const edge_count& edge : counts_.edges)
      instruction_at(*edge.from).own.branches += edge.count;
    whole_cost_.branches = counts_.branches;
    for (const thread_info& thread : job.options.threads) {
      calls_.begin_thread();
      job.walk(thread.id, calls_);
    }
    for (const call_sum& call : calls_.sums())
      instruction_at(call.site).calls.emplace_back(&call, &function_at(call.entry));
  }

  void write() {
    job_->print("# callgrind format\nversion: 1\ncreator: btstrace\ncmd:");
    for (const std::string& word : job_->options.command) job_->print(" {}", printable(word));
    job_->print("\npositions: instr line\nevent: Ir : Instructions\nevent: Bt : Taken branches\n");
    job_->print("events: Ir Bt\nsummary: {} {}\n", whole_cost_.instructions, whole_cost_.branches);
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

  profile_instruction& instruction_at(const place& where) {
    profile_instruction& instruction = function_at(where).instructions[address_in_file(where)];
    instruction.at = &where;
    return instruction;
  }

  unsigned line_number(const place& where) {
    const auto frames = job_->code.source_frames(where);
    return frames.empty() ? 0 : frames.front().line;
  }

  void write_function(const profile_function& function) {
    job_->print("\nob={}\nfl={}\nfn={}\n", objects_(function.object), files_(function.file),
                names_(function.name));
    std::string file = function.file;
    for (const auto& [address, instruction] : function.instructions) {
      const auto frames = job_->code.source_frames(*instruction.at);
      const std::string& here = frames.empty() ? function.file : frames.front().file;
      if (here != file) job_->print("{}={}\n", here == function.file ? "fe" : "fi", files_(here));
      file = here;
      const std::string position = fmt::format("{:#x} {}", address, line_number(*instruction.at));
      job_->print("{} {} {}\n", position, instruction.own.instructions, instruction.own.branches);
      for (const auto& [call, callee] : instruction.calls) write_call(position, *call, *callee);
    }
  }

  void write_call(const std::string& position, const call_sum& call,
                  const profile_function& callee) {
    job_->print("cob={}\ncfi={}\ncfn={}\n", objects_(callee.object), files_(callee.file),
                names_(callee.name));
    job_->print("calls={} {:#x} {}\n", call.count, address_in_file(call.entry),
                line_number(call.entry));
    job_->print("{} {} {}\n", position, call.inclusive.instructions, call.inclusive.branches);
  }

  export_job* job_;
  execution_counts counts_;
  call_costs calls_;
  cost whole_cost_;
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
