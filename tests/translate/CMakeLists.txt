# SPDX-License-Identifier: MIT
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bts_add_test(translate_test ${sources})
target_link_libraries(translate_test PRIVATE source_harness)
target_compile_definitions(translate_test PRIVATE BTS_C_COMPILER="${CMAKE_C_COMPILER}")
add_dependencies(translate_test subjects labelled_programs)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize")
  set_tests_properties(translate_test PROPERTIES ENVIRONMENT BTS_TEST_SEEDS=6)
endif()

add_test(NAME real_programs
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/real_programs.sh $<TARGET_FILE:btstrace>
          ${PROJECT_SOURCE_DIR}/bench/workloads $<TARGET_FILE:subject_server>)
set_tests_properties(real_programs PROPERTIES TIMEOUT 900 LABELS unsanitized)
