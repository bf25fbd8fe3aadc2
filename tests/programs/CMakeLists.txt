# SPDX-License-Identifier: MIT
# Programs that state their own traces; see program.h. tests/sources runs them under each source.
file(GLOB programs CONFIGURE_DEPENDS *.S)
add_custom_target(labelled_programs ALL)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(labelled_${name} ${source})
  target_link_options(labelled_${name} PRIVATE -nostdlib -static -no-pie)
  set_target_properties(labelled_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} LINKER_LANGUAGE C)
  add_dependencies(labelled_programs labelled_${name})
endforeach()
