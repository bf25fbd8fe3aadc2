# SPDX-License-Identifier: MIT
bts_add_layer(sources
  USES maps
  PUBLISHES recording.hpp requests.hpp)
target_include_directories(bts_sources_headers INTERFACE ${PROJECT_SOURCE_DIR}/kernel/uapi)
target_include_directories(bts_sources SYSTEM PRIVATE ${XBYAK_INCLUDE_DIR})
