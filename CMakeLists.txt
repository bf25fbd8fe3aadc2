# SPDX-License-Identifier: MIT
cmake_minimum_required(VERSION 3.25)
project(btstrace VERSION 0.1.0 LANGUAGES C CXX ASM
  DESCRIPTION "Branch tracing for x86-64 Linux")

# The number in libbts's SONAME. See "The ABI" in docs/development.md before changing it.
set(BTS_ABI_VERSION 0)

option(BTS_BUILD_TOOL "Build the btstrace command" ${PROJECT_IS_TOP_LEVEL})
option(BTS_BUILD_TESTS "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})
option(BTS_INSTALL "Provide install rules and packages" ${PROJECT_IS_TOP_LEVEL})
option(BTS_BATCH "Compile a folder's C++ files as one unit, except in a Dev build" ON)

include(cmake/settings.cmake)
include(cmake/sanitizers.cmake)

add_subdirectory(libbts)
if(PROJECT_IS_TOP_LEVEL OR BTS_INSTALL)
  add_subdirectory(python)
endif()
if(BTS_BUILD_TOOL)
  add_subdirectory(tools)
endif()
if(BTS_INSTALL)
  include(cmake/install.cmake)
  include(packaging/debian.cmake)
endif()
if(BTS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
    add_subdirectory(bench EXCLUDE_FROM_ALL)
  else()
    add_subdirectory(bench)
  endif()
endif()

if(BTS_BATCH AND NOT CMAKE_BUILD_TYPE STREQUAL "Dev")
  include(cmake/batches.cmake)
  bts_batch_sources(${PROJECT_SOURCE_DIR})
endif()
