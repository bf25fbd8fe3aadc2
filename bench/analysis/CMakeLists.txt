# SPDX-License-Identifier: MIT
add_executable(views_workload workload.c)
target_compile_options(views_workload PRIVATE -O2 -g)

bts_add_benchmark(views_bench views_bench.cpp)
target_compile_definitions(views_bench PRIVATE
  BTSTRACE="$<TARGET_FILE:btstrace>" WORKLOAD="$<TARGET_FILE:views_workload>")
add_dependencies(views_bench btstrace views_workload)
