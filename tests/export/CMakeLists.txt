# SPDX-License-Identifier: MIT
# Each reader wants addresses from another base, and the bases differ between the two layouts.
foreach(layout pie no-pie)
  set(subject export_subject_${layout})
  add_executable(${subject} subject.c)
  target_compile_options(${subject} PRIVATE -O2 -gdwarf-4 -f${layout})
  target_link_options(${subject} PRIVATE -${layout} -fuse-ld=bfd LINKER:--emit-relocs,--build-id)
  add_test(NAME export_${layout}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/export_test.sh $<TARGET_FILE:btstrace> $<TARGET_FILE:${subject}>)
  set_tests_properties(export_${layout} PROPERTIES TIMEOUT 300)
endforeach()
