# SPDX-License-Identifier: MIT
bts_add_layer(triggers
  USES session symbols
  PUBLISHES snapshot.h trigger_set.hpp)
