# SPDX-License-Identifier: MIT
bts_add_layer(session
  USES sources
  PUBLISHES session.hpp)
