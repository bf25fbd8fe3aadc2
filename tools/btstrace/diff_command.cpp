// SPDX-License-Identifier: MIT
// btstrace diff
#include <algorithm>

#include <fmt/core.h>

#include <bts/comparison.hpp>
#include <bts/diagnosis.hpp>
#include <bts/escape.hpp>

#include "messages.hpp"
#include "subcommand.hpp"
#include "views/stack_printer.hpp"
#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// As diff(1) has them.
constexpr int same_status = 0, different_status = 1, trouble_status = 2;

class comparison_printer {
 public:
  comparison_printer(std::array<std::string, 2> names, std::array<resolver*, 2> codes, output& out)
      : names_(std::move(names)), codes_(codes), out_(&out) {}

  // Returns whether the runs differ.
  bool print(const comparison& compared) {
    std::vector<const thread_pair*> parted;
    std::uint64_t shared = 0;
    for (const auto& pair : compared.pairs) {
      if (pair->kind != parting_kind::none) parted.push_back(pair.get());
      shared += pair->shared_branches;
    }
    if (parted.empty())
      out_->line(fmt::format("The runs took the same path: {} in {}.", branches_text(shared),
                             count_text(compared.pairs.size(), "thread")),
                 style::heading);
    else
      print_parting(*parted[0]);
    print_doubts(compared);
    if (parted.empty()) return false;

    print_stacks(*parted[0]);
    print_other_threads(std::span(parted).subspan(1));
    for (const int side : {0, 1}) print_functions(compared, side);
    return true;
  }

 private:
  static std::string branches_text(std::uint64_t count) {
    return count_text(count, "branch", "branches");
  }

  [[nodiscard]] std::string at_text(const thread_pair& pair, int side) const {
    return place_text(*codes_[side], *pair.sides[side].at);
  }

  [[nodiscard]] std::string summary_of(const thread_pair& pair) const {
    const int known_side = pair.threads[0] ? 0 : 1;
    const std::string thread = thread_text(*pair.threads[known_side]);
    if (pair.kind == parting_kind::no_counterpart)
      return fmt::format("Only {} has {}", names_[known_side], thread);
    if (pair.kind == parting_kind::nothing_shared)
      return fmt::format("The rings of {} and {} have no part in common", thread,
                         thread_text(*pair.threads[1]));
    return fmt::format("The runs part at {}, after {} in common in {} and {}",
                       at_text(pair, pair.sides[0].at ? 0 : 1), branches_text(pair.shared_branches),
                       thread, thread_text(*pair.threads[1]));
  }

  [[nodiscard]] std::string course_of(const thread_pair& pair, int side) const {
    const auto& [sequence, at, to] = pair.sides[side];
    resolver& code = *codes_[side];
    if (!at) {
      const diagnosis ending = diagnosis::of(code, pair.threads[side]->id);
      const thread_ended* end = ending.end();
      return !end || end->detached ? "is recorded no further" : wait_status_text(end->wait_status);
    }
    if (!to) return fmt::format("went straight on (before record {})", sequence);
    const bool is_elsewhere = pair.kind == parting_kind::other_entry;
    return fmt::format("went {}to {} (record {})",
                       is_elsewhere ? "from " + at_text(pair, side) + " " : "",
                       place_text(code, *to), sequence);
  }

  static bool has_sides(const thread_pair& pair) { return pair.sides[0].at || pair.sides[1].at; }

  void print_parting(const thread_pair& pair) {
    out_->line(summary_of(pair), style::heading);
    table rows(*out_, 0);
    for (const int side : {0, 1})
      if (has_sides(pair)) rows.add({{names_[side], style::location}, {course_of(pair, side)}});
  }

  static bool any(const comparison& compared, bool thread_pair::* doubt) {
    return std::ranges::any_of(compared.pairs, [&](const auto& pair) { return *pair.*doubt; });
  }

  void print_doubts(const comparison& compared) {
    if (any(compared, &thread_pair::was_aligned))
      out_->line(
          "A ring has wrapped, so the runs are compared from where they fit best, and may have "
          "parted earlier. 'record --all' keeps everything.",
          style::alarm);
    if (any(compared, &thread_pair::has_gaps))
      out_->line("Records are missing at a gap, and what ran there is not compared.", style::alarm);
    for (const std::string& name : compared.rebuilt_files)
      out_->line("The runs had different builds of " + printable(name) +
                     ", and code that changed counts as a difference.",
                 style::alarm);
  }

  // Up to a branch that both reached, the stacks are the same.
  void print_stacks(const thread_pair& pair) {
    const bool is_shared =
        pair.kind == parting_kind::one_branched || pair.kind == parting_kind::other_target;
    for (const int side : {0, 1}) {
      if (!has_sides(pair) || (is_shared && side != (pair.sides[0].to ? 0 : 1))) continue;
      const thread_id thread = pair.threads[side]->id;
      out_->line();
      if (!is_shared) out_->line("In " + names_[side] + ":", style::heading);
      print_stack(pair.sides[side].at
                      ? diagnosis::at(*codes_[side], thread, pair.sides[side].sequence)
                      : diagnosis::of(*codes_[side], thread),
                  *out_);
    }
  }

  template <typename Item, typename Text>
  void print_list(const std::string& title, std::span<Item> items, Text text_of) {
    constexpr std::size_t most_listed = 20;
    if (items.empty()) return;
    out_->line();
    out_->line(title, style::heading);
    for (const Item& item : items.first(std::min(items.size(), most_listed)))
      out_->line("  " + text_of(*item));
    if (items.size() > most_listed)
      out_->line(fmt::format("  ... and {} more", items.size() - most_listed), style::faint);
  }

  void print_other_threads(std::span<const thread_pair*> pairs) {
    print_list("Other threads:", pairs,
               [this](const thread_pair& pair) { return summary_of(pair); });
  }

  void print_functions(const comparison& compared, int side) {
    const bool is_partial = any(compared, &thread_pair::was_aligned);
    print_list("Only " + names_[side] + (is_partial ? " holds:" : " ran:"),
               std::span(compared.only_in[side]),
               [](const function_info& function) { return name_text(function.name); });
  }

  std::array<std::string, 2> names_;
  std::array<resolver*, 2> codes_;
  output* out_;
};

class diff_command final : public subcommand {
 public:
  void declare(option_list& options) override {
    options.positional("A", paths_[0], "The trace of one run");
    options.positional("B", paths_[1], "The trace of another");
    declare_symbol_options(options, symbols_);
    options.flag("--full-names", full_names_, "Don't shorten C++ and Rust names");
  }

  int run() override {
    const result<bool> differ = compare();
    if (!differ) return fail(differ.error(), trouble_status);
    return *differ ? different_status : same_status;
  }

 private:
  result<bool> compare() {
    const trace_file first = BTS_TRY(open_with_threads(paths_[0]));
    const trace_file second = BTS_TRY(open_with_threads(paths_[1]));
    resolver first_code = resolver_for(first);
    resolver second_code = resolver_for(second);
    if (full_names_) use_full_names();

    output out(stdout, takes_colour(stdout));
    const bool differ = comparison_printer({printable(paths_[0]), printable(paths_[1])},
                                           {&first_code, &second_code}, out)
                            .print(*compare_runs(first_code, second_code));
    BTS_TRY(out.finish());
    warn_of(paths_[0], first, first_code);
    warn_of(paths_[1], second, second_code);
    return differ;
  }

  static result<trace_file> open_with_threads(const std::string& path) {
    result<trace_file> file = trace_file::open(path);
    if (file && file->threads().empty())
      return error{error_code::not_found, path + " has no threads"};
    return file;
  }

  [[nodiscard]] resolver resolver_for(const trace_file& file) const {
    symbol_options options = symbols_;
    options.jit_map = [&file](pid_t pid) { return file.jit_map(pid); };
    return resolver(file, std::move(options));
  }

  static void warn_of(const std::string& path, const trace_file& file, const resolver& code) {
    for (const auto& warnings : {file.run().failures, file.damage(), code.warnings()})
      for (const std::string& text : warnings) warn(fmt::format("{}: {}", path, text));
  }

  std::array<std::string, 2> paths_;
  symbol_options symbols_;
  bool full_names_ = false;
};

const registration<diff_command> register_diff("diff", "Find the branch at which two runs part");

}  // namespace
}  // namespace bts::tool
