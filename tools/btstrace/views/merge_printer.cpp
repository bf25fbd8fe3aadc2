// SPDX-License-Identifier: MIT
#include "views/merge_printer.hpp"

#include <algorithm>
#include <deque>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "views/jsonl_printer.hpp"
#include "views/time_wording.hpp"
#include "views/wording.hpp"

namespace bts::tool {
namespace {

time_direction direction_of(bool oldest_first) {
  return oldest_first ? time_direction::oldest_first : time_direction::newest_first;
}

// A *turn* is a run of rows of one thread that are all certain, or all not. Loops are folded within
// turns.
class turn_printer {
 public:
  turn_printer(view_context& view, std::span<const thread_line> lines, step_layout layout)
      : view_(view),
        lines_(lines),
        layout_(layout),
        origin_ns_(first_time(view.file).value_or(0)),
        rows_(view.out, 4) {}

  void add(const merged_item& next) {
    const bool is_event = next.item.happened != nullptr;
    const bool is_new_turn = !steps_ || next.line != line_ || next.is_order_certain != is_certain_;
    if (std::exchange(follows_event_, is_event) || is_event || is_new_turn ||
        !layout_.folds_loops) {
      if (steps_) steps_->flush();
      time_ = clock_text(next.when.ns, origin_ns_);
      is_certain_ = next.is_order_certain;
    }
    const thread_line& line = lines_[next.line];
    if (!steps_ || next.line != line_) {
      line_ = next.line;
      steps_.emplace(view_.code, line.thread, line.items.range(), layout_, rows_,
                     [this] { return lead(); });
    }
    if (is_event)
      steps_->add_event(*next.item.happened);
    else
      steps_->add_record(next.item.sequence, next.item.entry);
  }

 private:
  std::vector<cell> lead() {
    return {{std::exchange(time_, {}), style::faint},
            {is_certain_ ? "" : "?", style::loop},
            {std::to_string(view_.threads[line_].tid), style::heading}};
  }

  view_context& view_;
  std::span<const thread_line> lines_;
  step_layout layout_;
  std::uint64_t origin_ns_;
  std::size_t line_ = 0;
  bool is_certain_ = true;
  bool follows_event_ = false;
  std::string time_;  // For the next row.
  table rows_;
  std::optional<step_printer> steps_;
};

}  // namespace

void print_merged(view_context& view, std::span<const thread_line> lines, step_layout layout,
                  const record_test& keeps) {
  std::uint64_t longest = 0;
  for (std::size_t index = 0; index < lines.size(); ++index) {
    const sequence_range shown = lines[index].items.range();
    longest = std::max(longest, longest_unmarked_ns(view.file, lines[index].thread, shown));
    view.out.line(thread_text(view.threads[index]) + ": " + count_text(shown.size(), "record"),
                  style::heading);
  }
  view.out.line(fmt::format("Merged by time, {} first, in seconds from the start of the trace. {}",
                            layout.oldest_first ? "oldest" : "newest", interpolation_text(longest)),
                style::faint);
  view.out.line("? marks a row whose order against another thread's is not certain.", style::faint);
  view.out.line();
  turn_printer turns(view, lines, layout);
  merge_timelines(view.file, lines,
                  layout.folds_loops ? merge_order::by_stretch : merge_order::by_item,
                  direction_of(layout.oldest_first), [&](const merged_item& next) {
                    const auto& [sequence, happened, entry] = next.item;
                    if (happened || keeps(lines[next.line].thread, sequence, entry))
                      turns.add(next);
                    return !view.out.failed();
                  });
}

void print_merged_jsonl(view_context& view, std::span<const thread_line> lines, bool oldest_first,
                        const record_test& keeps) {
  std::deque<jsonl_printer> printers;
  for (const thread_info& thread : view.threads) printers.emplace_back(view.code, thread, view.out);
  merge_timelines(view.file, lines, merge_order::by_item, direction_of(oldest_first),
                  [&](const merged_item& next) {
                    const auto& [sequence, happened, entry] = next.item;
                    if (happened)
                      printers[next.line].add_event(*happened, next.when.ns);
                    else if (keeps(lines[next.line].thread, sequence, entry))
                      printers[next.line].add_record(sequence, entry,
                                                     next.is_order_certain
                                                         ? R"(,"order_certain":true)"
                                                         : R"(,"order_certain":false)");
                    return !view.out.failed();
                  });
}

}  // namespace bts::tool
