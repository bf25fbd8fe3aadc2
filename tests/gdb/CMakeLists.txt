# SPDX-License-Identifier: MIT
set(stub ${PROJECT_SOURCE_DIR}/tools/btstrace/gdb)
file(GLOB protocol_sources CONFIGURE_DEPENDS ${stub}/protocol/*.cpp)
bts_add_test(gdb_unit_test protocol_test.cpp recording_test.cpp
  ${protocol_sources} ${stub}/recording.cpp)
target_include_directories(gdb_unit_test PRIVATE ${stub}/..)

set(programs ${CMAKE_CURRENT_BINARY_DIR}/programs)
add_custom_target(gdb_programs)

# The remaining arguments go to both the compiler and the linker.
function(add_debugged_program name source)
  add_executable(gdb_${name} programs/${source}.c)
  set_target_properties(gdb_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${programs})
  target_compile_options(gdb_${name} PRIVATE -O0 -g ${ARGN})
  target_link_options(gdb_${name} PRIVATE ${ARGN})
  add_dependencies(gdb_programs gdb_${name})
endfunction()

foreach(name counter crowd eventful family greeter outlived_main plugin_host signals spin threads)
  add_debugged_program(${name} ${name})
endforeach()
add_debugged_program(calls calls -static -nostdlib)
add_debugged_program(calls_32 calls -static -nostdlib -m32)
add_debugged_program(threads_static threads -static)
add_debugged_program(vectors vectors -static)

add_library(gdb_plugin MODULE programs/plugin.c)
set_target_properties(gdb_plugin PROPERTIES OUTPUT_NAME plugin LIBRARY_OUTPUT_DIRECTORY ${programs})
target_compile_options(gdb_plugin PRIVATE -O0 -g)
add_dependencies(gdb_programs gdb_plugin)

function(add_gdb_test name)
  add_test(NAME gdb.${name} COMMAND ${ARGN})
  set_tests_properties(gdb.${name} PROPERTIES TIMEOUT 300 SKIP_RETURN_CODE 77)
endfunction()

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(places $<TARGET_FILE:btstrace> ${programs})

file(GLOB cases CONFIGURE_DEPENDS cases/*.gdb)
list(FILTER cases EXCLUDE REGEX program_32)
foreach(case IN LISTS cases)
  cmake_path(GET case STEM name)
  add_gdb_test(${name} ${here}/run_case.sh ${places} translate ${case})
endforeach()
foreach(name reverse program_32)
  add_gdb_test(${name}_step ${here}/run_case.sh ${places} step ${here}/cases/${name}.gdb)
endforeach()

set(reverse ${here}/cases/reverse.gdb)
set(vm ${PROJECT_SOURCE_DIR}/scripts/vm)
add_gdb_test(reverse_trap ${vm} -- ${here}/run_case.sh ${places} trap ${reverse})
add_gdb_test(reverse_hardware ${vm} --cpu intel -- ${here}/run_case.sh ${places} hardware ${reverse})
set_tests_properties(gdb.reverse_trap gdb.reverse_hardware PROPERTIES LABELS guest TIMEOUT 1200)

# Each function test_NAME in these scripts is a test.
foreach(topic serve saved clients)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${topic}_test.sh)
  file(STRINGS ${topic}_test.sh functions REGEX "^test_")
  foreach(function IN LISTS functions)
    string(REGEX REPLACE "^test_([a-z0-9_]+).*" "\\1" name "${function}")
    add_gdb_test(${topic}_${name} ${here}/${topic}_test.sh ${places} translate ${name})
  endforeach()
endforeach()
add_gdb_test(saved_both_ways_step ${here}/saved_test.sh ${places} step both_ways)

add_gdb_test(terminal expect ${here}/terminal_test.exp ${places} translate)
add_gdb_test(btrace_suite ${here}/gdb_suite.sh ${places})
set_tests_properties(gdb.btrace_suite PROPERTIES TIMEOUT 900 LABELS unsanitized)
