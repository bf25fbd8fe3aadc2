# SPDX-License-Identifier: MIT
bts_add_layer(symbols
  USES maps
  PUBLISHES escape.hpp jit_map.hpp symbols.hpp)
