# SPDX-License-Identifier: MIT
bts_add_layer(file
  USES records
  PUBLISHES trace_file.hpp)
