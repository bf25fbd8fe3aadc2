# SPDX-License-Identifier: MIT
add_library(fuzz_replay OBJECT replay.cpp)

# Builds NAME_fuzzer.cpp: with libFuzzer in a Fuzz build (see scripts/fuzz), and otherwise as a
# test that replays the seeds and past findings in corpus/NAME.
function(bts_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 extra "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_fuzzer ${name}_fuzzer.cpp ${extra_SOURCES})
  target_link_libraries(${name}_fuzzer PRIVATE bts_internal ${extra_LIBRARIES})
  if(CMAKE_BUILD_TYPE STREQUAL "Fuzz")
    target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    target_link_libraries(${name}_fuzzer PRIVATE fuzz_replay)
    add_test(NAME ${name}_corpus COMMAND ${name}_fuzzer ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

file(GLOB protocol_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tools/btstrace/gdb/protocol/*.cpp)
bts_add_fuzzer(packet SOURCES ${protocol_sources})
target_include_directories(packet_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tools/btstrace)
bts_add_fuzzer(jit_map)
bts_add_fuzzer(trace_file LIBRARIES PkgConfig::BTS_DEPENDENCIES)
bts_add_fuzzer(classifier SOURCES ${PROJECT_SOURCE_DIR}/kernel/insn.c)
target_include_directories(classifier_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/kernel)
