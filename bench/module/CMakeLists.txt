# SPDX-License-Identifier: MIT
# Run in a guest: scripts/vm -- build/bin/module_bench
add_executable(branch_loop branch_loop.S)
target_link_options(branch_loop PRIVATE -nostdlib -static)

bts_add_benchmark(module_bench reading.cpp recording.cpp untraced.cpp)
target_link_libraries(module_bench PRIVATE benchmark::benchmark_main)
target_compile_definitions(module_bench PRIVATE BTS_BRANCH_LOOP="$<TARGET_FILE:branch_loop>")
add_dependencies(module_bench branch_loop)
