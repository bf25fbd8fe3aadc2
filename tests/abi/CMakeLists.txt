# SPDX-License-Identifier: MIT
function(bts_add_abi_test name label script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN})
  set_tests_properties(${name} PROPERTIES
    LABELS ${label} ENVIRONMENT BTS_BUILD_DIR=${PROJECT_BINARY_DIR})
endfunction()

bts_add_abi_test(abi_checker_test unsanitized checker_test.sh)
bts_add_abi_test(released_examples guest abi_test.sh examples)
bts_add_abi_test(released_traces unsanitized abi_test.sh traces)
# The other build types leave out the debug information.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  bts_add_abi_test(abi_test unsanitized abi_test.sh symbols_and_types)
endif()

# Only so that clang-tidy knows how the tests compile it.
add_library(dump_trace_source OBJECT EXCLUDE_FROM_ALL dump_trace.c)
target_link_libraries(dump_trace_source PRIVATE bts::bts)
