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

add_executable(module_test
  descriptor_test.cpp requests_test.cpp scenarios.S stop_test.cpp tracee.cpp trap_test.cpp)
target_include_directories(module_test PRIVATE ${uapi})
target_compile_definitions(module_test PRIVATE BTS_TRACER_32="$<TARGET_FILE:tracer32>")
target_compile_options(module_test PRIVATE -O0)
target_link_options(module_test PRIVATE -no-pie)
target_link_libraries(module_test PRIVATE GTest::gtest_main)
add_dependencies(module_test tracer32)
