# SPDX-License-Identifier: MIT
bts_add_layer(x86
  USES records)
