# SPDX-License-Identifier: MIT
add_executable(model_program model_program.S)
target_link_options(model_program PRIVATE -nostdlib -static)

add_executable(hardware_test hardware_test.cpp workloads.S)
target_link_libraries(hardware_test PRIVATE traced_child)
target_compile_definitions(hardware_test PRIVATE MODEL_PROGRAM="$<TARGET_FILE:model_program>")
add_dependencies(hardware_test model_program)

# One boot of the emulated Intel machine, for some of the suites of guest_run.sh.
function(bts_add_intel_guest kernel isolation parameters)
  set(name intel_${kernel}_pti_${isolation})
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/vm --cpu intel --kernel ${kernel}
    --timeout 500 --append "pti=${isolation} ${parameters}" --
    ${CMAKE_CURRENT_SOURCE_DIR}/guest_run.sh ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${isolation} ${ARGN})
  set_tests_properties(${name} PROPERTIES LABELS guest TIMEOUT 1200)
endfunction()

bts_add_intel_guest(6.1 on "" hardware programs)
bts_add_intel_guest(6.1 off "vsyscall=xonly" model hardware unprivileged)
bts_add_intel_guest(6.12 on "slub_debug=FZPU init_on_free=1 preempt=full"
  hardware unprivileged stress)
bts_add_intel_guest(6.12 off "vsyscall=xonly" hardware programs library)
bts_add_intel_guest(newest on "" hardware)
