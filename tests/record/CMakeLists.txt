# SPDX-License-Identifier: MIT
add_executable(record_subject subject.c)
target_compile_options(record_subject PRIVATE -O1 -g -ffreestanding -fno-pie -fno-stack-protector)
target_link_options(record_subject PRIVATE -static -nostdlib -no-pie)

add_executable(trigger_subject trigger_subject.cpp)
target_include_directories(trigger_subject PRIVATE ${PROJECT_SOURCE_DIR}/libbts/include)
target_compile_options(trigger_subject PRIVATE -O2 -g -U_FORTIFY_SOURCE -Wno-attributes)

bts_add_test(record_test
  command_test.cpp limits_test.cpp process.cpp recording.cpp signal_test.cpp trace_test.cpp
  trigger_test.cpp)
target_compile_definitions(record_test PRIVATE SUBJECT="$<TARGET_FILE:record_subject>"
  TRIGGER_SUBJECT="$<TARGET_FILE:trigger_subject>" PLUGIN="$<TARGET_FILE:subject_plugin_1>")
add_dependencies(record_test
  btstrace record_subject subject_narrow subject_plugin_1 trigger_subject)

add_test(NAME record_in_guest
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/vm -- ${CMAKE_CURRENT_SOURCE_DIR}/guest_test.sh
    $<TARGET_FILE:btstrace> $<TARGET_FILE:record_subject> $<TARGET_FILE:record_test>)
set_tests_properties(record_in_guest PROPERTIES LABELS guest TIMEOUT 600)
