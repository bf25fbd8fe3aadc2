# SPDX-License-Identifier: MIT
set(uapi ${PROJECT_SOURCE_DIR}/kernel/uapi)

bts_add_test(classifier_test insn_test.cpp ../fuzz/classifier_fuzzer.cpp
  ${PROJECT_SOURCE_DIR}/kernel/insn.c)
target_include_directories(classifier_test PRIVATE ${PROJECT_SOURCE_DIR}/kernel)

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
target_link_libraries(traced_child PUBLIC bts_test_main)

add_executable(module_test descriptor_test.cpp requests_test.cpp stop_test.cpp trap_test.cpp)
target_compile_definitions(module_test PRIVATE BTS_TRACER_32="$<TARGET_FILE:tracer32>")
target_link_libraries(module_test PRIVATE traced_child)
add_dependencies(module_test tracer32)

add_executable(module_library_test library_test.cpp)
target_compile_definitions(module_library_test PRIVATE
  BTS_BRANCH_LOOP="$<TARGET_FILE:branch_loop>")
target_link_libraries(module_library_test PRIVATE traced_child source_harness)
add_dependencies(module_library_test branch_loop)

function(bts_add_guest_test name)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/vm ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS guest TIMEOUT 1200)
endfunction()

# One kernel runs as Debian ships it, and the other with what checks it can switch on.
set(in_guest ${CMAKE_CURRENT_SOURCE_DIR}/in_guest.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
bts_add_guest_test(module_on_6.1 --kernel 6.1 --append vsyscall=xonly -- ${in_guest})
bts_add_guest_test(module_on_6.12 --kernel 6.12 --append "vsyscall=xonly preempt=full slub_debug=FZP"
  -- ${in_guest})
# This one is kept short. Its kernel restricts writes to /proc/PID/mem, which the second test needs.
bts_add_guest_test(module_on_newest --kernel newest --append vsyscall=xonly
  -- ${in_guest} "programs/*:*after_the_main_thread_has_exited/trap")
bts_add_guest_test(module_with_watchpoints --kernel 6.12 --cpu intel -- sh -c
  "$<TARGET_FILE:module_test> --gtest_filter='patched_emulator.*' && \
   BTS_TEST_SOURCES=trap,hardware $<TARGET_FILE:sources_test> --gtest_filter='*/watching.*'")

add_test(NAME vm_script COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vm_test.sh)
set_tests_properties(vm_script PROPERTIES LABELS guest)
