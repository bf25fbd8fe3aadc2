# SPDX-License-Identifier: MIT
find_package(benchmark REQUIRED)

function(bts_add_benchmark name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE bts_internal benchmark::benchmark)
endfunction()

bts_add_subdirectories()
