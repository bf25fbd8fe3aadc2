// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <span>

#include "export/export_job.hpp"

namespace bts::exporting {

// Instructions that ran one after another within one function, each as often as the others.
using executed_span = std::span<const instruction_count>;

// Visits the ranges that start in `only`, or in any module if that is null. A range that runs from
// one function into the next is visited in parts. Warns of those whose code can't be had.
void for_each_span(export_job& job, const execution_counts& counts, const module_info* only,
                   const std::function<void(const range_count&, executed_span)>& visit);

}  // namespace bts::exporting
