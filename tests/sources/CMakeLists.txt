# SPDX-License-Identifier: MIT
# What must hold under every source. BTS_TEST_SOURCES chooses which, so the guest runs this too.
add_library(source_harness OBJECT harness.cpp)
target_link_libraries(source_harness PUBLIC bts_internal GTest::gtest elf)
target_include_directories(source_harness PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(source_harness PRIVATE BTS_BUILD_DIR="${PROJECT_BINARY_DIR}")

file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
bts_add_test(sources_test ${tests})
target_link_libraries(sources_test PRIVATE source_harness)
add_dependencies(sources_test labelled_programs subjects btstrace)
