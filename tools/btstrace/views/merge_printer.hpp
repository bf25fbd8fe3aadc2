// SPDX-License-Identifier: MIT
// `show --merge`.
#pragma once

#include <functional>
#include <span>

#include <bts/merge.hpp>

#include "views/step_printer.hpp"
#include "views/view_command.hpp"

namespace bts::tool {

using record_test = std::function<bool(thread_id, sequence_number, const record&)>;

// `lines` has one for each of the view's threads. The trace must have time marks.
void print_merged(view_context& view, std::span<const thread_line> lines, step_layout layout,
                  const record_test& keeps);
void print_merged_jsonl(view_context& view, std::span<const thread_line> lines, bool oldest_first,
                        const record_test& keeps);

}  // namespace bts::tool
