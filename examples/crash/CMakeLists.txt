# SPDX-License-Identifier: MIT
# The target crash_example leaves examples/crash/host in the build folder, with its plugin.
add_library(crash_example_plugin MODULE plugin.c)
add_executable(crash_example host.c)
add_dependencies(crash_example crash_example_plugin)
set_target_properties(crash_example_plugin PROPERTIES
  PREFIX "" OUTPUT_NAME plugin LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set_target_properties(crash_example PROPERTIES
  OUTPUT_NAME host RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} BUILD_RPATH "$ORIGIN")
target_link_libraries(crash_example PRIVATE ${CMAKE_DL_LIBS})
# Optimised in every kind of build, for the sake of the tail calls.
target_compile_options(crash_example PRIVATE -O2 -g)
target_compile_options(crash_example_plugin PRIVATE -O2 -g)
