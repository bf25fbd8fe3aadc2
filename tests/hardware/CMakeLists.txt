# SPDX-License-Identifier: MIT
add_executable(model_program model_program.S)
target_link_options(model_program PRIVATE -nostdlib -static)

add_executable(hardware_test hardware_test.cpp workloads.S)
target_link_libraries(hardware_test PRIVATE GTest::gtest_main)
target_include_directories(hardware_test PRIVATE ${PROJECT_SOURCE_DIR}/kernel/uapi)
target_compile_options(hardware_test PRIVATE -O0)
target_compile_definitions(hardware_test PRIVATE MODEL_PROGRAM="$<TARGET_FILE:model_program>")
add_dependencies(hardware_test model_program)
