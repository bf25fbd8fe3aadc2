# SPDX-License-Identifier: MIT
bts_add_layer(analysis
  USES file symbols
  PUBLISHES backtrace.hpp bystanders.hpp call_stack.hpp call_tree.hpp code_search.hpp comparison.hpp
    counts.hpp diagnosis.hpp durations.hpp loop_folder.hpp merge.hpp pack.hpp process_image.hpp
    resolver.hpp slow_call.hpp verify.hpp waits.hpp)
