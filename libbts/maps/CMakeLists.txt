# SPDX-License-Identifier: MIT
bts_add_layer(maps
  USES process)
