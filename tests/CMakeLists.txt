# SPDX-License-Identifier: MIT
find_package(GTest REQUIRED)

# One GoogleTest binary, and one CTest test, for a folder. Tests are compiled with little
# optimisation, which halves the time that they take to build. If none fails but one is skipped,
# CTest shows the whole program as skipped.
function(bts_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE bts_internal GTest::gmock bts_test_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name} PRIVATE -O0)
  target_compile_definitions(${name} PRIVATE
    BTS_SOURCE_DIR="${PROJECT_SOURCE_DIR}" BTS_BUILD_DIR="${PROJECT_BINARY_DIR}")
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 SKIP_RETURN_CODE 77)
endfunction()

bts_add_subdirectories()

# Only guests run these, and guests run the plain build.
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  set_target_properties(
    bts_stress hardware_test module_library_test module_test traced_child unprivileged_test
    PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
