// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <bts/loop_folder.hpp>

#include "views/output.hpp"

namespace bts::tool {

struct step_layout {
  bool folds_loops = true;
  bool shows_addresses = false;
  bool oldest_first = false;
  std::uint64_t max_rows = UINT64_MAX;
};

// One thread's records and events as the rows of `show` and `report`. Each record is numbered by
// how many came after it in `range`.
class step_printer {
 public:
  step_printer(resolver& code, thread_id thread, sequence_range range, step_layout layout,
               output& out);
  // For threads side by side: rows go to `shared`, and begin with what `lead` gives for each.
  step_printer(resolver& code, thread_id thread, sequence_range range, step_layout layout,
               table& shared, std::function<std::vector<cell>()> lead);
  step_printer(const step_printer&) = delete;
  step_printer& operator=(const step_printer&) = delete;
  ~step_printer() { flush(); }

  void add_branch(const resolved_branch& taken);
  void add_record(sequence_number sequence, const record& entry);
  void add_event(const event& happened);
  void add_note(std::optional<sequence_number> sequence, std::string text, style look);
  [[nodiscard]] bool is_full() const { return rows_ >= layout_.max_rows; }
  // Prints what is held back in case it begins a loop.
  void flush();

 private:
  struct gap_run {
    sequence_number sequence = 0;
    record entry;
    std::uint64_t count = 0;
  };

  void flush_gaps();
  void add_row(std::vector<cell> row);
  void print(const folded_step& step, std::size_t depth);
  void print_row(const resolved_branch& taken, std::size_t depth, cell kind, cell outcome);
  std::string target_text(const resolved_branch& taken);
  [[nodiscard]] std::string repeats_text(const folded_step& loop, std::size_t depth) const;
  [[nodiscard]] cell index_cell(std::optional<sequence_number> sequence) const;

  resolver& code_;
  thread_id thread_;
  sequence_range range_;
  step_layout layout_;
  std::optional<table> own_table_;
  table& table_;
  std::function<std::vector<cell>()> lead_;
  std::uint64_t rows_ = 0;
  gap_run gaps_;
  loop_folder loops_;
};

}  // namespace bts::tool
