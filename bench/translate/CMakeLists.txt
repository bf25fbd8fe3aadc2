# SPDX-License-Identifier: MIT
add_executable(two_threads two_threads.c)
add_executable(system_work ../workloads/system.c)

foreach(name slowdown_bench ring_bench)
  bts_add_benchmark(${name} ${name}.cpp)
  target_compile_definitions(${name} PRIVATE
    BTSTRACE="$<TARGET_FILE:btstrace>" TWO_THREADS="$<TARGET_FILE:two_threads>"
    OWN_TRACER="$<TARGET_FILE:requests_anywhere>"
    SYSTEM_WORK="$<TARGET_FILE:system_work>" WORKLOADS="${PROJECT_SOURCE_DIR}/bench/workloads")
  add_dependencies(${name} btstrace two_threads system_work requests_anywhere)
endforeach()

add_executable(crowds crowds.c)
bts_add_benchmark(scale_bench scale_bench.cpp)
target_compile_definitions(scale_bench PRIVATE
  BTSTRACE="$<TARGET_FILE:btstrace>" CROWDS="$<TARGET_FILE:crowds>")
add_dependencies(scale_bench btstrace crowds)
