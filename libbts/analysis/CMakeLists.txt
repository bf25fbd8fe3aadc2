# SPDX-License-Identifier: MIT
bts_add_layer(analysis
  USES symbols
  PUBLISHES backtrace.hpp call_stack.hpp call_tree.hpp counts.hpp diagnosis.hpp
    loop_folder.hpp resolver.hpp verify.hpp)
