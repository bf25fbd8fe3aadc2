# SPDX-License-Identifier: MIT
# Programs that check that tracing changes nothing for them; see subject.h. Most are static, so that
# stepping through them is quick, and position-independent, so that their data is far from the cache.
set(dynamic libraries lazy_binding exceptions uring)

add_custom_target(subjects ALL)
foreach(answer 1 2)
  add_library(subject_plugin_${answer} MODULE plugin.c)
  target_compile_definitions(subject_plugin_${answer} PRIVATE ANSWER=${answer})
  add_dependencies(subjects subject_plugin_${answer})
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.c *.cpp)
list(FILTER sources EXCLUDE REGEX "/plugin.c$")
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  add_executable(subject_${name} ${source})
  target_compile_definitions(subject_${name} PRIVATE _GNU_SOURCE)
  target_compile_options(subject_${name} PRIVATE -fPIE)
  if(NOT name IN_LIST dynamic)
    target_link_options(subject_${name} PRIVATE -static-pie)
  endif()
  set_target_properties(subject_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(subjects subject_${name})
endforeach()

target_compile_definitions(subject_libraries PRIVATE
  PLUGIN_1="$<TARGET_FILE:subject_plugin_1>" PLUGIN_2="$<TARGET_FILE:subject_plugin_2>")
target_link_libraries(subject_lazy_binding PRIVATE m)
target_link_options(subject_lazy_binding PRIVATE LINKER:-z,lazy)
target_link_libraries(subject_uring PRIVATE uring)

foreach(name narrow narrow_exec)
  add_executable(subject_${name} ${name}.S)
  target_compile_options(subject_${name} PRIVATE -m32)
  target_link_options(subject_${name} PRIVATE -m32 -nostdlib -static)
  set_target_properties(subject_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} LINKER_LANGUAGE C)
  add_dependencies(subjects subject_${name})
endforeach()
