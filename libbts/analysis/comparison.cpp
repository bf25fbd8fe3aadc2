// SPDX-License-Identifier: MIT
// Each thread's path becomes a list of numbers, one for each branch that counts, that is the same
// wherever the code was mapped. Pairing, aligning and comparing then work on those lists alone.
#include <algorithm>
#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include <fmt/format.h>

#include <bts/call_stack.hpp>
#include <bts/comparison.hpp>
#include <bts/timeline.hpp>

#include "analysis/resolver_state.hpp"
#include "analysis/straight_line.hpp"

namespace bts {
namespace {

using path_span = std::span<const std::uint32_t>;

// What an allocator does within depends on addresses and on all earlier allocations.
bool enters_allocator(const place& entry) {
  if (!entry.function) return false;
  std::string_view name = entry.function->whole->name;
  for (const std::string_view prefix : {"__libc_", "je_", "tc_", "mi_", "__rust_"})
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  constexpr std::string_view entries[] = {"malloc",         "calloc",        "realloc", "free",
                                          "posix_memalign", "aligned_alloc", "memalign"};
  const bool is_rusts =
      entry.function->name.starts_with("__rust_") && name.find("alloc") != name.npos;
  return std::ranges::count(entries, name) > 0 || is_rusts || name.starts_with("operator new") ||
         name.starts_with("operator delete");
}

// Such functions of Go's runtime have no package in their names.
bool is_go_assembly(const place& where) {
  constexpr std::string_view names[] = {"gogo",          "gosave_systemstack_switch",
                                        "setg_gcc",      "callRet",
                                        "aeshashbody",   "cmpbody",
                                        "countbody",     "indexbody",
                                        "indexbytebody", "memeqbody",
                                        "gcWriteBarrier"};
  return where.function && std::ranges::count(names, where.function->name) > 0;
}

// The runtime's own branches depend on alignment and on lazy binding. A static program holds the C
// library's string functions itself, as each Go program does its runtime.
bool counts_as_runtime(const place& where) {
  if (where.is_runtime()) return true;
  const std::string_view name = where.function ? std::string_view(where.function->name) : "";
  return name.starts_with("__mem") || name.starts_with("__str") || name.starts_with("runtime.") ||
         name.starts_with("runtime/") || name.starts_with("internal/bytealg.") ||
         is_go_assembly(where);
}

// Gives the same number to the same code, or the same branch, in both runs.
class path_numbers {
 public:
  static constexpr std::uint32_t runtime = 0;

  // A function's symbol stays when other code is linked in before it.
  std::uint32_t of_code(const place& where) {
    std::string key = fmt::format("{:x}", where.address);
    if (where.function && where.function->has_name())
      key = fmt::format("{}+{:x}", where.function->symbol, where.function_offset);
    else if (where.module && !where.module->build_id.empty())
      key = fmt::format("{:02x} {:x}", fmt::join(where.module->build_id, ""), where.file_offset);
    else if (where.module)
      key = fmt::format("{} {:x}", where.module->name, where.file_offset);
    return codes_.try_emplace(key, codes_.size() + 1).first->second;
  }

  std::uint32_t of_branch(std::uint32_t from, std::uint32_t to) {
    const auto [number, is_new] = branches_.find_or_add({std::uint64_t{from} << 32 | to});
    if (is_new) number = branch_count_++;
    return number;
  }

 private:
  struct ends {
    std::uint64_t both;
    bool operator==(const ends&) const = default;
    [[nodiscard]] std::uint64_t hash() const { return mix_words(both, both >> 32); }
  };

  std::unordered_map<std::string, std::uint32_t> codes_;
  flat_map<ends, std::uint32_t> branches_;
  std::uint32_t branch_count_ = 0;
};

// Passes on the branches that count.
class path_observer : public call_observer {
 public:
  void on_enter(call_stack stack, sequence_number /*now*/, bool /*resumed*/) final {
    if (allocator_depth_ == 0 && facts_of(*stack.back().entry).enters_allocator)
      allocator_depth_ = stack.size();
    if (stack.back().origin == frame_origin::signal) line_start_ = stack.back().entry;
  }
  void on_leave(call_stack stack, sequence_number /*now*/, frame_end /*why*/) final {
    if (allocator_depth_ == stack.size()) allocator_depth_ = 0;
  }
  void on_branch(call_stack /*stack*/, const resolved_branch& taken) final {
    const place* start = std::exchange(line_start_, taken.to);
    const bool is_runtime = facts_of(*taken.from).is_runtime;
    const bool was_resumed = std::exchange(has_come_from_runtime_,
                                           is_runtime && taken.kind == branch_kind::indirect_jump);
    if (allocator_depth_ != 0 || is_runtime) return;
    const bool starts_again = was_resumed && taken.kind == branch_kind::jump &&
                              taken.to->is_function_entry() &&
                              taken.to->function == taken.from->function;
    // Go grows a stack, or preempts a goroutine, by a detour of three branches from a function's
    // start: out to a call of the runtime, and back.
    if (facts_of(*taken.to).grows_go_stack) {
      held_back_.reset();
    } else if (!starts_again) {
      finish();
      held_back_ = {start, taken};
    }
  }
  // Passes on the last branch.
  void finish() {
    if (const auto step = std::exchange(held_back_, std::nullopt))
      on_step(step->first, step->second);
  }

 protected:
  struct place_facts {
    bool is_known = false;
    bool is_runtime = false;
    bool enters_allocator = false;
    bool grows_go_stack = false;
    std::uint32_t code_number = 0;  // For the derived class; 0 until it is set.
  };

  // The thread ran straight from `start`, which is null if that is not known, to the branch.
  virtual void on_step(const place* start, const resolved_branch& taken) = 0;

  place_facts& facts_of(const place& where) {
    const std::size_t number = known(where).number;
    if (number >= facts_.size()) facts_.resize(2 * number + 1);
    if (!facts_[number].is_known)
      facts_[number] = {true, counts_as_runtime(where), enters_allocator(where),
                        where.function && where.function->name.starts_with("runtime.morestack")};
    return facts_[number];
  }

 private:
  std::vector<place_facts> facts_;
  std::optional<std::pair<const place*, resolved_branch>> held_back_;  // With its line's start.
  bool has_come_from_runtime_ = false;
  std::size_t allocator_depth_ = 0;  // Of its outermost frame; 0 outside it.
  const place* line_start_ = nullptr;
};

struct thread_path {
  thread_info thread;
  std::vector<std::uint32_t> steps;
  bool has_wrapped = false;
  bool has_gaps = false;
};

// All that is compared of one run.
struct run_paths {
  std::vector<thread_path> threads;
  std::vector<const function_info*> functions;  // In order of first appearance.
  std::set<std::string> symbols;                // Of those.
  std::set<const module_info*> modules;
};

class path_reader final : public path_observer {
 public:
  path_reader(path_numbers& numbers, run_paths& run, thread_path& path)
      : numbers_(&numbers), run_(&run), path_(&path) {}

  // For timeline::replay().
  void on_event(const event& /*happened*/) {}
  void on_records(sequence_number /*first*/, std::span<const record> records) {
    path_->has_gaps |= std::ranges::any_of(records, loses_branches);
  }

 private:
  void on_step(const place* /*start*/, const resolved_branch& taken) override {
    const bool returns_to_runtime =
        taken.kind == branch_kind::ret && facts_of(*taken.to).is_runtime;
    const std::uint32_t from = number_of(*taken.from);
    path_->steps.push_back(numbers_->of_branch(
        from, returns_to_runtime ? path_numbers::runtime : number_of(*taken.to)));
  }

  std::uint32_t number_of(const place& where) {
    std::uint32_t& number = facts_of(where).code_number;
    if (number != 0) return number;
    if (where.function && run_->symbols.insert(where.function->whole->symbol).second)
      run_->functions.push_back(where.function->whole);
    if (where.module && !where.module->is_runtime) run_->modules.insert(where.module);
    return number = numbers_->of_code(where);
  }

  path_numbers* numbers_;
  run_paths* run_;
  thread_path* path_;
};

run_paths read_paths(const resolver& code, path_numbers& numbers) {
  run_paths run;
  for (const thread_info& thread : code.source().threads()) {
    const timeline whole(code.source(), thread.id);
    thread_path& path = run.threads.emplace_back(thread_path{thread, {}, whole.range().oldest > 0});
    path_reader reader(numbers, run, path);
    resolver own(code.source(), code);  // Or the places of all processes would pile up.
    walk_calls(own, thread.id, reader);
    reader.finish();
    whole.replay(reader);
    // Go starts as many threads of its own as it happens to need.
    const bool is_runtimes_own = path.steps.empty() && !path.has_wrapped && !path.has_gaps;
    if (is_runtimes_own && thread.tid != thread.pid) run.threads.pop_back();
  }
  return run;
}

// For each thread of the first run, its counterpart or null. Threads of a pool take their work in
// any order, so those with equal paths go together before those that merely look alike.
std::vector<const thread_path*> pair_threads(const run_paths& first, const run_paths& second) {
  std::vector<const thread_path*> partners(first.threads.size());
  std::set<const thread_path*> paired;
  const auto pair_by = [&](auto key_of) {
    std::map<decltype(key_of(thread_path())), std::deque<const thread_path*>> waiting;
    for (const thread_path& path : second.threads)
      if (!paired.contains(&path)) waiting[key_of(path)].push_back(&path);
    for (std::size_t index = 0; index < partners.size(); ++index) {
      const auto found =
          partners[index] ? waiting.end() : waiting.find(key_of(first.threads[index]));
      if (found == waiting.end() || found->second.empty()) continue;
      paired.insert(partners[index] = found->second.front());
      found->second.pop_front();
    }
  };
  if (partners.empty() || second.threads.empty()) return partners;
  paired.insert(partners[0] = second.threads.data());
  pair_by([](const thread_path& path) {
    return std::string_view(reinterpret_cast<const char*>(path.steps.data()),
                            path.steps.size() * sizeof(std::uint32_t));
  });
  pair_by([](const thread_path& path) {
    return std::pair(path.thread.name, path.steps.empty() ? UINT32_MAX : path.steps[0]);
  });
  pair_by([](const thread_path& path) { return path.thread.name; });
  return partners;
}

struct path_match {
  std::size_t start = 0;
  std::size_t length = 0;
};

// The last of the places in `whole` that match the most of the beginning of `part`, by the method
// of Knuth, Morris and Pratt.
path_match find_beginning(path_span part, path_span whole) {
  part = part.first(std::min(part.size(), whole.size()));
  if (part.empty()) return {};
  std::vector<std::size_t> fallback(part.size() + 1);
  const auto extend = [&](std::size_t length, std::uint32_t next) {
    while (length > 0 && (length == part.size() || part[length] != next)) length = fallback[length];
    return length + (part[length] == next ? 1 : 0);
  };
  for (std::size_t size = 1; size < part.size(); ++size)
    fallback[size + 1] = extend(fallback[size], part[size]);
  path_match best;
  for (std::size_t end = 1, length = 0; end <= whole.size(); ++end) {
    length = extend(length, whole[end - 1]);
    if (length >= best.length) best = {end - length, length};
  }
  return best;
}

// How many steps of each path lie before the point from which they are compared.
std::array<std::size_t, 2> align_paths(const thread_path& first, const thread_path& second) {
  const path_match in_second =
      first.has_wrapped ? find_beginning(first.steps, second.steps) : path_match();
  const path_match in_first =
      second.has_wrapped ? find_beginning(second.steps, first.steps) : path_match();
  if (in_second.length > in_first.length) return {0, in_second.start};
  return {in_first.length > 0 ? in_first.start : 0, 0};
}

// Goes through a thread again, for what the number of one step does not tell.
class step_finder final : public path_observer {
 public:
  step_finder(resolver& code, thread_id thread, std::size_t wanted) : remaining_(wanted) {
    walk_calls(code, thread, *this);
    finish();
  }

  const place* start = nullptr;
  std::optional<resolved_branch> step;  // Nothing if the path is shorter.

 private:
  void on_step(const place* from, const resolved_branch& taken) override {
    if (remaining_-- != 0) return;
    start = from;
    step = taken;
  }

  std::size_t remaining_;
};

// `indexes` are those of the first steps that differ.
void describe_parting(const std::array<resolver*, 2>& codes,
                      const std::array<std::size_t, 2>& indexes, path_numbers& numbers,
                      thread_pair& pair) {
  const std::array found{step_finder(*codes[0], pair.threads[0]->id, indexes[0]),
                         step_finder(*codes[1], pair.threads[1]->id, indexes[1])};
  for (const int side : {0, 1}) {
    if (const auto& step = found[side].step)
      pair.sides[side] = {step->sequence, step->from, step->to};
    else
      pair.sides[side] = {codes[side]->source().records(pair.threads[side]->id).range().total};
  }
  pair.kind = parting_kind::one_ended;
  if (!found[0].step || !found[1].step) return;

  const auto ran_straight = [](const step_finder& each) {
    return each.start && each.start->module == each.step->from->module &&
           each.start->address <= each.step->from->address;
  };
  pair.kind = parting_kind::other_entry;
  if (!std::ranges::all_of(found, ran_straight) ||
      numbers.of_code(*found[0].start) != numbers.of_code(*found[1].start))
    return;

  // Both ran straight from one place, and the shorter line ends at the branch that parted them.
  const auto length = [&](int side) {
    return pair.sides[side].at->address - found[side].start->address;
  };
  pair.kind = length(0) == length(1) ? parting_kind::other_target : parting_kind::one_branched;
  if (pair.kind == parting_kind::other_target) return;
  const int longer = length(0) > length(1) ? 0 : 1;
  parting_side& straight = pair.sides[longer];
  straight.at = &codes[longer]->locate(pair.threads[longer]->id, straight.sequence,
                                       found[longer].start->address + length(1 - longer));
  straight.to = nullptr;
}

thread_pair compare_paths(const std::array<resolver*, 2>& codes, const thread_path& first,
                          const thread_path& second, path_numbers& numbers) {
  // Any two paths through one program share a step or two somewhere.
  constexpr std::size_t least_to_align = 4;
  thread_pair pair{.threads = {first.thread, second.thread},
                   .was_aligned = first.has_wrapped || second.has_wrapped,
                   .has_gaps = first.has_gaps || second.has_gaps};
  const auto [first_skipped, second_skipped] = align_paths(first, second);
  const path_span one = path_span(first.steps).subspan(first_skipped);
  const path_span other = path_span(second.steps).subspan(second_skipped);
  const std::size_t shared = std::ranges::mismatch(one, other).in1 - one.begin();
  pair.shared_branches = shared;
  if (shared == one.size() && shared == other.size()) return pair;
  if (pair.was_aligned && shared < least_to_align)
    pair.kind = parting_kind::nothing_shared;
  else
    describe_parting(codes, {first_skipped + shared, second_skipped + shared}, numbers, pair);
  return pair;
}

std::vector<std::string> find_rebuilt_files(const run_paths& first, const run_paths& second) {
  std::set<std::string> names;
  for (const module_info* module : first.modules) {
    const auto has_its_name = [&](const module_info* other) { return other->name == module->name; };
    const auto is_its_build = [&](const module_info* other) {
      return other->build_id == module->build_id;
    };
    if (std::ranges::any_of(second.modules, has_its_name) &&
        std::ranges::none_of(second.modules, is_its_build))
      names.insert(module->name);
  }
  return {names.begin(), names.end()};
}

}  // namespace

std::unique_ptr<const comparison> compare_runs(resolver& first, resolver& second) {
  path_numbers numbers;
  const std::array runs{read_paths(first, numbers), read_paths(second, numbers)};
  auto compared = std::make_unique<comparison>();
  const auto add = [&](const thread_pair& pair) {
    compared->pairs.push_back(std::make_unique<const thread_pair>(pair));
  };

  const std::vector<const thread_path*> partners = pair_threads(runs[0], runs[1]);
  for (std::size_t index = 0; index < partners.size(); ++index) {
    const thread_path& path = runs[0].threads[index];
    add(partners[index] ? compare_paths({&first, &second}, path, *partners[index], numbers)
                        : thread_pair{{path.thread, std::nullopt}, parting_kind::no_counterpart});
  }
  const std::set paired(partners.begin(), partners.end());
  for (const thread_path& path : runs[1].threads)
    if (!paired.contains(&path)) add({{std::nullopt, path.thread}, parting_kind::no_counterpart});

  for (const int side : {0, 1})
    for (const function_info* function : runs[side].functions)
      if (!runs[1 - side].symbols.contains(function->symbol))
        compared->only_in[side].push_back(function);
  compared->rebuilt_files = find_rebuilt_files(runs[0], runs[1]);
  return compared;
}

}  // namespace bts
