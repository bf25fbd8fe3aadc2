# SPDX-License-Identifier: MIT
add_executable(describe_abi describe_abi.cpp)
target_compile_options(describe_abi PRIVATE -O0)
target_link_libraries(describe_abi PRIVATE PkgConfig::BTS_DEPENDENCIES)

function(bts_add_abi_test name script)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(${name} PROPERTIES
    LABELS unsanitized ENVIRONMENT BTS_BUILD_DIR=${PROJECT_BINARY_DIR})
endfunction()

bts_add_abi_test(abi_checker_test checker_test.sh)
# The other build types leave out the debug information.
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  bts_add_abi_test(abi_test abi_test.sh)
endif()
