# SPDX-License-Identifier: MIT
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
pkg_check_modules(BTS_DEPENDENCIES REQUIRED IMPORTED_TARGET libdw libelf libzstd libcap)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(bts_static STATIC ${sources})
set_target_properties(bts_static PROPERTIES
  POSITION_INDEPENDENT_CODE ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(bts_static
  PUBLIC include ${PROJECT_SOURCE_DIR}/kernel/uapi
  PRIVATE .)
target_link_libraries(bts_static PRIVATE fmt::fmt ${ZYDIS_LIBRARY} PkgConfig::BTS_DEPENDENCIES)

# For tests and benchmarks that reach behind the public headers.
add_library(bts_internal INTERFACE)
target_include_directories(bts_internal INTERFACE .)
target_link_libraries(bts_internal INTERFACE bts_static)
