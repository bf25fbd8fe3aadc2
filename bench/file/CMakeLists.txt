# SPDX-License-Identifier: MIT
bts_add_benchmark(file_bench file_bench.cpp)
