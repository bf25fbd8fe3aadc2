# SPDX-License-Identifier: MIT
# Records real programs with the tool, and checks what its views say of them.

# The programs are optimised in every kind of build, since tests depend on the code.
function(add_viewed_program name source)
  cmake_parse_arguments(PARSE_ARGV 2 extra "LIBRARY" "" "FLAGS;LINK")
  if(extra_LIBRARY)
    add_library(viewed_${name} MODULE programs/${source})
  else()
    add_executable(viewed_${name} programs/${source})
  endif()
  set_target_properties(viewed_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(viewed_${name} PRIVATE -O2 -g ${extra_FLAGS})
  target_link_options(viewed_${name} PRIVATE -Wl,--build-id ${extra_LINK})
  add_dependencies(viewed_programs viewed_${name})
endfunction()

add_custom_target(viewed_programs)
add_viewed_program(crashes crashes.c FLAGS -fno-omit-frame-pointer -fstack-protector)
add_viewed_program(control_flow control_flow.cpp LINK -static-libstdc++ -static-libgcc)
add_viewed_program(failures failures.cpp)
add_viewed_program(hangs hangs.cpp)
add_viewed_program(turns turns.c)
add_viewed_program(extension extension.c LIBRARY)
add_viewed_program(changing_code changing_code.c)
add_viewed_program(counted counted.c)
add_viewed_program(counted_32 counted.c FLAGS -m32 LINK -m32)
add_viewed_program(counted_static counted.c LINK -static)
add_viewed_program(inlined inlined.c)
add_viewed_program(counted_ibt counted.c FLAGS -fcf-protection LINK -fuse-ld=bfd -Wl,-z,ibtplt)
add_viewed_program(counted_thunks counted.c FLAGS -mfunction-return=thunk -fcf-protection=none)
add_viewed_program(first library.c LIBRARY FLAGS -DWORK=first_work)
add_viewed_program(second library.c LIBRARY FLAGS -DWORK=second_work)
add_viewed_program(embedded library.c LIBRARY FLAGS -DWORK=embedded_work
  LINK -fuse-ld=bfd -Wl,-e,embedded_work)

add_executable(drop_record drop_record.cpp)
set_target_properties(drop_record PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(drop_record PRIVATE bts_static)

set(run_cases ${CMAKE_CURRENT_SOURCE_DIR}/run_cases.sh ${PROJECT_BINARY_DIR})
function(add_views_test name)
  add_test(NAME views.${name} COMMAND ${ARGN})
  set_tests_properties(views.${name} PROPERTIES TIMEOUT 600)
endfunction()

foreach(group calls diff failures hangs output pack recipes report symbols times toolchains
    triggers verify)
  add_views_test(${group} ${run_cases} translate ${group})
endforeach()
add_views_test(runtimes ${run_cases} translate runtimes)
set_tests_properties(views.runtimes PROPERTIES LABELS unsanitized)
add_views_test(verify_step ${run_cases} step verify:small_programs,static_program,one_removed_record)

# The module's sources leave kinds to be decoded, and save changing code only afterwards.
add_views_test(module_sources ${PROJECT_SOURCE_DIR}/scripts/vm --cpu intel --
  ${CMAKE_CURRENT_SOURCE_DIR}/in_guest.sh ${PROJECT_BINARY_DIR})
set_tests_properties(views.module_sources PROPERTIES LABELS guest TIMEOUT 1200)
