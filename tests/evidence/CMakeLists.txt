# SPDX-License-Identifier: MIT
add_custom_target(evidence_programs ALL)

# bts_add_evidence_program(NAME SOURCE FLAG...)
function(bts_add_evidence_program name source)
  add_executable(evidence_${name} programs/${source})
  target_compile_definitions(evidence_${name} PRIVATE _GNU_SOURCE)
  target_compile_options(evidence_${name} PRIVATE -g -fno-stack-protector ${ARGN})
  target_link_options(evidence_${name} PRIVATE ${ARGN})
  set_target_properties(evidence_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(evidence_programs evidence_${name})
endfunction()

bts_add_evidence_program(stacks stacks.c -O2)
bts_add_evidence_program(stacks_unoptimised stacks.c -O0 -static)
bts_add_evidence_program(stacks_32_bit stacks.c -O2 -m32 -static)
bts_add_evidence_program(stacks_debug_frame stacks.c -O2 -fno-asynchronous-unwind-tables)
bts_add_evidence_program(troubles troubles.c -O1 -static)

file(GLOB tests CONFIGURE_DEPENDS *.cpp)
bts_add_test(evidence_test ${tests})
target_link_libraries(evidence_test PRIVATE source_harness)
add_dependencies(evidence_test btstrace evidence_programs)
