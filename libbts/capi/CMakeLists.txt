# SPDX-License-Identifier: MIT
bts_add_layer(capi
  USES export file session
  PUBLISHES bts.h)
set_source_files_properties(version.cpp PROPERTIES
  COMPILE_DEFINITIONS BTS_VERSION="${PROJECT_VERSION}")
