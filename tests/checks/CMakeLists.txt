# SPDX-License-Identifier: MIT
add_library(bts_test_main STATIC test_main.cpp)
target_compile_options(bts_test_main PRIVATE -O0)
target_link_libraries(bts_test_main PUBLIC GTest::gtest)

add_executable(outcomes outcomes.cpp)
target_compile_options(outcomes PRIVATE -O0)
target_link_libraries(outcomes PRIVATE bts_test_main)
add_test(NAME checks_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/checks_test.sh $<TARGET_FILE:outcomes>)
set_tests_properties(checks_test PROPERTIES LABELS unsanitized)
