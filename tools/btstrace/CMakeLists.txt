# SPDX-License-Identifier: MIT
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(BTSTRACE_DEPENDENCIES REQUIRED IMPORTED_TARGET libcap)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(btstrace ${sources})
target_include_directories(btstrace PRIVATE .)
target_link_libraries(btstrace PRIVATE
  bts_static bts_x86_headers CLI11::CLI11 fmt::fmt PkgConfig::BTSTRACE_DEPENDENCIES thread_db)
# CLI11 runs for microseconds, and optimising it would take longer than building all the rest.
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS BTSTRACE_VERSION="${PROJECT_VERSION}")

# For scripts/build-static, which adds the libraries that Debian offers only shared.
set(static_libraries ${BTS_DEPENDENCIES_STATIC_LIBRARIES} iberty)
list(TRANSFORM static_libraries PREPEND -l)
set(static_inputs $<TARGET_OBJECTS:btstrace> $<TARGET_FILE:bts_static> ${static_libraries})
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/static-link-inputs
  CONTENT "'$<JOIN:${static_inputs},'\n'>'\n")
