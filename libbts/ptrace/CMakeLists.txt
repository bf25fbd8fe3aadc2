# SPDX-License-Identifier: MIT
bts_add_layer(ptrace
  USES sources
  PUBLISHES ptrace.h)
