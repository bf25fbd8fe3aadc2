# SPDX-License-Identifier: MIT
bts_add_layer(analysis
  USES symbols
  PUBLISHES call_stack.hpp counts.hpp resolver.hpp verify.hpp)
