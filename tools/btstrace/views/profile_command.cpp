// SPDX-License-Identifier: MIT
#include <algorithm>
#include <map>
#include <tuple>

#include <fmt/core.h>

#include <bts/counts.hpp>
#include <bts/escape.hpp>

#include "views/time_profile.hpp"
#include "views/view_command.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

// The same for a piece of code wherever, and in whichever process, it was mapped.
using code_key = std::tuple<bytes, const module_info*, const function_info*, std::uint64_t>;

code_key key_of(const place& where) {
  if (where.module && !where.module->build_id.empty())
    return {where.module->build_id, nullptr, nullptr, where.file_offset};
  const bool is_in_file = where.mapping && !where.mapping->path.empty();
  return {{}, where.module, where.function, is_in_file ? where.file_offset : where.address};
}

struct profile_row {
  std::uint64_t weight = 0;  // What the rows are ranked by.
  std::uint64_t branches = 0;
  std::uint64_t runs = 0;
  const place* where = nullptr;
  const edge_count* edge = nullptr;
};

// Rows in the order of their first use, so that equal ones always rank alike.
template <typename Key>
class profile_rows {
 public:
  profile_row& at(const Key& key, const place& where) {
    const auto [entry, is_new] = positions_.try_emplace(key, rows_.size());
    if (is_new) rows_.push_back({.where = &where});
    return rows_[entry->second];
  }
  std::vector<profile_row> take() { return std::move(rows_); }

 private:
  std::map<Key, std::size_t> positions_;
  std::vector<profile_row> rows_;
};

bool is_call(branch_kind kind) {
  return kind == branch_kind::call || kind == branch_kind::indirect_call;
}

bool enters_function(const edge_count& edge) {
  const bool jumps_in = edge.kind != branch_kind::ret && edge.to->is_function_entry() &&
                        edge.to->function != edge.from->function;
  return is_call(edge.kind) ? !edge.to->function || edge.to->function_offset == 0 : jumps_in;
}

bool closes_loop(const edge_count& edge) {
  return !is_call(edge.kind) && edge.kind != branch_kind::ret &&
         edge.kind != branch_kind::unknown && edge.from->module == edge.to->module &&
         edge.from->function == edge.to->function && edge.to->address <= edge.from->address;
}

class profile_printer {
 public:
  profile_printer(view_context& view, const execution_counts& counts, std::uint64_t top)
      : code_(view.code),
        out_(view.out),
        counts_(counts),
        decoded_(count_instructions(view.code, counts.ranges)),
        top_(top == 0 ? UINT64_MAX : top) {
    for (const instruction_count& each : decoded_.instructions) instructions_ += each.count;
  }

  void print_totals(std::size_t threads) {
    out_.line(fmt::format("{} and {} in {}", count_text(instructions_, "instruction"),
                          count_text(counts_.branches, "taken branch", "taken branches"),
                          count_text(threads, "thread")),
              style::heading);
    if (counts_.gaps > 0)
      out_.line("The counts fall short at " + count_text(counts_.gaps, "gap") + ".", style::alarm);
    if (decoded_.undecoded_runs > 0)
      out_.line("No instructions are counted for " + count_text(decoded_.undecoded_runs, "run") +
                    " through code that is missing or does not fit the trace.",
                style::alarm);
  }

  void print_files() {
    print_section("Files", {"instructions", "%", "branches", "file"}, 3,
                  add_up([](const place& where) { return where.module; }),
                  [&](const profile_row& row) -> std::vector<cell> {
                    const module_info* module = row.where->module;
                    return {number(row.weight),
                            share(row.weight, instructions_),
                            number(row.branches),
                            {module ? printable(module->path) : "[no code]", style::location}};
                  });
  }

  void print_functions() {
    const auto key = [](const place& where) {
      return std::pair(where.module, where.function ? where.function->whole : nullptr);
    };
    print_section("Functions", {"instructions", "%", "branches", "calls", "function", "file"}, 4,
                  add_up(key), [&](const profile_row& row) -> std::vector<cell> {
                    const auto [module, function] = key(*row.where);
                    return {number(row.weight),
                            share(row.weight, instructions_),
                            number(row.branches),
                            number(row.runs),
                            {function ? name_text(function->signature) : "?", style::function},
                            {module ? printable(module->name) : "", style::location}};
                  });
  }

  // A line ran as often as its busiest instruction, whose copies in other mappings count with it.
  void print_lines() {
    profile_rows<code_key> instructions;
    for (const instruction_count& each : decoded_.instructions)
      if (!code_.source_frames(*each.at).empty())
        instructions.at(key_of(*each.at), *each.at).weight += each.count;
    profile_rows<std::pair<std::string_view, unsigned>> lines;
    for (const profile_row& each : instructions.take()) {
      const source_frame& frame = code_.source_frames(*each.where)[0];
      profile_row& row = lines.at({frame.file, frame.line}, *each.where);
      row.weight += each.weight;
      row.runs = std::max(row.runs, each.weight);
    }
    print_section("Lines", {"instructions", "%", "runs", "line", "function"}, 3, lines.take(),
                  [&](const profile_row& row) -> std::vector<cell> {
                    const source_frame& frame = code_.source_frames(*row.where)[0];
                    return {number(row.weight),
                            share(row.weight, instructions_),
                            number(row.runs),
                            {line_text(frame), style::location},
                            {name_text(frame.function), style::function}};
                  });
  }

  void print_edges() {
    profile_rows<std::pair<code_key, code_key>> edges;
    for (const edge_count& edge : counts_.edges) {
      profile_row& row = edges.at({key_of(*edge.from), key_of(*edge.to)}, *edge.from);
      row.weight += edge.count;
      row.edge = &edge;
    }
    print_section("Edges", {"taken", "%", "kind", "from", "to"}, 2, edges.take(),
                  [&](const profile_row& row) -> std::vector<cell> {
                    return {number(row.weight),
                            share(row.weight, counts_.branches),
                            {std::string(kind_text(row.edge->kind))},
                            {place_text(code_, *row.edge->from)},
                            {place_text(code_, *row.edge->to)}};
                  });
  }

  void print_loops() {
    profile_rows<code_key> loops;
    for (const edge_count& edge : counts_.edges)
      if (closes_loop(edge)) loops.at(key_of(*edge.to), *edge.to).weight += edge.count;
    print_section("Loops", {"repeats", "starts at"}, 1, loops.take(),
                  [&](const profile_row& row) -> std::vector<cell> {
                    return {number(row.weight), {place_text(code_, *row.where)}};
                  });
  }

 private:
  static cell number(std::uint64_t value) { return {std::to_string(value)}; }
  static cell share(std::uint64_t part, std::uint64_t whole) {
    const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
    return {whole == 0 ? "-" : fmt::format("{:.1f}", percent), style::faint};
  }

  template <typename KeyOf>
  std::vector<profile_row> add_up(KeyOf key) {
    profile_rows<std::invoke_result_t<KeyOf, const place&>> rows;
    for (const instruction_count& each : decoded_.instructions)
      rows.at(key(*each.at), *each.at).weight += each.count;
    for (const edge_count& edge : counts_.edges) {
      rows.at(key(*edge.from), *edge.from).branches += edge.count;
      if (enters_function(edge)) rows.at(key(*edge.to), *edge.to).runs += edge.count;
    }
    return rows.take();
  }

  void print_section(std::string_view title, const std::vector<std::string>& columns,
                     std::size_t numeric_columns, std::vector<profile_row> rows,
                     const std::function<std::vector<cell>(const profile_row&)>& cells_of) {
    if (rows.empty()) return;
    std::ranges::stable_sort(rows, std::greater(), [](const profile_row& row) {
      return std::pair(row.weight, row.branches);
    });
    out_.line();
    out_.line(rows.size() > top_
                  ? fmt::format("{} (the hottest {} of {})", title, top_, rows.size())
                  : std::string(title),
              style::heading);
    rows.resize(std::min<std::uint64_t>(rows.size(), top_));
    table lines(out_, numeric_columns);
    std::vector<cell> heads;
    heads.reserve(columns.size());
    for (const std::string& column : columns) heads.push_back({column, style::faint});
    lines.add(std::move(heads));
    for (const profile_row& row : rows) lines.add(cells_of(row));
  }

  resolver& code_;
  output& out_;
  const execution_counts& counts_;
  instruction_counts decoded_;
  std::uint64_t top_;
  std::uint64_t instructions_ = 0;
};

class profile_command final : public view_command {
  void declare_own(option_list& options) override {
    options.size("--top", top_, "Print N rows of each table (20); 0 prints all");
  }

  int print(view_context& view) override {
    std::vector<thread_id> threads;
    std::uint64_t overwritten = 0;
    for (const thread_info& thread : view.threads) {
      threads.push_back(thread.id);
      overwritten += view.file.records(thread.id).range().oldest;
    }
    const execution_counts counts = count_execution_by_file(view.code, threads);
    profile_printer printer(view, counts, *top_);
    printer.print_totals(threads.size());
    if (overwritten > 0)
      view.out.line("This is only the end of the run: " + count_text(overwritten, "older record") +
                        " did not fit. 'record --all' keeps everything.",
                    style::alarm);
    printer.print_files();
    printer.print_functions();
    printer.print_lines();
    printer.print_edges();
    printer.print_loops();
    print_time_profile(view, *top_ == 0 ? UINT64_MAX : *top_);
    return 0;
  }

  std::optional<std::uint64_t> top_ = 20;
};

const registration<profile_command> register_profile(
    "profile", "Count what ran, and give the time in each function");

}  // namespace
}  // namespace bts::tool
