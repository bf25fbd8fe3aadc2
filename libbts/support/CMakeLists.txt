# SPDX-License-Identifier: MIT
bts_add_layer(support
  PUBLISHES error.hpp export.h)
