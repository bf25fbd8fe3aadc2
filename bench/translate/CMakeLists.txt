# SPDX-License-Identifier: MIT
add_executable(two_threads two_threads.c)

foreach(name slowdown_bench ring_bench)
  bts_add_benchmark(${name} ${name}.cpp)
  target_compile_definitions(${name} PRIVATE
    BTSTRACE="$<TARGET_FILE:btstrace>" TWO_THREADS="$<TARGET_FILE:two_threads>"
    WORKLOADS="${PROJECT_SOURCE_DIR}/bench/workloads")
  add_dependencies(${name} btstrace two_threads)
endforeach()
