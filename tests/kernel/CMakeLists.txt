# SPDX-License-Identifier: MIT
set(uapi ${PROJECT_SOURCE_DIR}/kernel/uapi)

add_library(bts_classifier STATIC ${PROJECT_SOURCE_DIR}/kernel/insn.c)
target_include_directories(bts_classifier INTERFACE ${PROJECT_SOURCE_DIR}/kernel)
bts_add_test(classifier_test insn_test.cpp)
target_link_libraries(classifier_test PRIVATE bts_classifier ${ZYDIS_LIBRARY})

# It needs no 32-bit libraries, and the kernel's headers serve both widths.
add_executable(tracer32 tracer32.c)
target_include_directories(tracer32 PRIVATE ${uapi})
target_compile_options(tracer32 PRIVATE -m32 -ffreestanding -fno-pie -fno-stack-protector
  -idirafter/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
target_link_options(tracer32 PRIVATE -m32 -nostdlib -static -no-pie)

# Also for tests/hardware and tests/stress.
add_library(traced_child STATIC scenarios.S tracee.cpp)
target_include_directories(traced_child PUBLIC ${uapi} ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(traced_child PUBLIC -O0)
target_link_options(traced_child PUBLIC -no-pie)
target_link_libraries(traced_child PUBLIC GTest::gtest_main)

add_executable(module_test descriptor_test.cpp requests_test.cpp stop_test.cpp trap_test.cpp)
target_compile_definitions(module_test PRIVATE BTS_TRACER_32="$<TARGET_FILE:tracer32>")
target_link_libraries(module_test PRIVATE traced_child)
add_dependencies(module_test tracer32)
