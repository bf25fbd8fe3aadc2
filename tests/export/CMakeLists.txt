# SPDX-License-Identifier: MIT
# Each reader wants addresses from another base, and the bases differ between these layouts.
function(add_export_test name position linker)
  set(subject export_subject_${name})
  add_executable(${subject} subject.c)
  target_compile_options(${subject} PRIVATE -O2 -gdwarf-4 -f${position})
  target_link_options(${subject} PRIVATE
    -${position} -fuse-ld=${linker} LINKER:--emit-relocs,--build-id)
  add_test(NAME export_${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/export_test.sh
    $<TARGET_FILE:btstrace> $<TARGET_FILE:${subject}>
    bolt sample_profiles autofdo_offsets callgrind drcov ${ARGN})
  set_tests_properties(export_${name} PROPERTIES TIMEOUT 300)
endfunction()

add_export_test(pie pie bfd stacks size_limit choice_of_binary)
add_export_test(no-pie no-pie bfd track_of_each_thread choice_of_binary refusals odd_names)
add_export_test(lld pie lld lcov timeline)

# A sanitizer's own memory would drown what this measures.
add_test(NAME export_many_runs COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/export_test.sh
  $<TARGET_FILE:btstrace> $<TARGET_FILE:export_subject_pie> many_runs)
set_tests_properties(export_many_runs PROPERTIES TIMEOUT 300 LABELS unsanitized)
