# SPDX-License-Identifier: MIT
cmake_minimum_required(VERSION 3.25)
project(btstrace VERSION 0.1.0 LANGUAGES C CXX ASM)

option(BTS_BUILD_TESTS "Build the tests, benchmarks and examples" ${PROJECT_IS_TOP_LEVEL})

include(cmake/settings.cmake)

add_subdirectory(libbts)
add_subdirectory(tools)
if(BTS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
