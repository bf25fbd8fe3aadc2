# SPDX-License-Identifier: MIT
bts_add_layer(process
  USES x86
  PUBLISHES process.hpp)
