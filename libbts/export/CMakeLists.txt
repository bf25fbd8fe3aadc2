# SPDX-License-Identifier: MIT
bts_add_layer(export
  USES analysis
  PUBLISHES export_formats.hpp)
