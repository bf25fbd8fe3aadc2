# SPDX-License-Identifier: MIT
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bts_add_test(ptrace_test ${sources} routines.S)
target_link_libraries(ptrace_test PRIVATE source_harness)
add_dependencies(ptrace_test subjects labelled_programs)

# A sanitizer's runtime must be the first library that a program loads.
add_test(NAME shim_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/shim_test.sh)
set_tests_properties(shim_test PROPERTIES LABELS unsanitized TIMEOUT 600
  ENVIRONMENT BTS_BUILD_DIR=${PROJECT_BINARY_DIR})
