# SPDX-License-Identifier: MIT
# The build types Sanitize and Fuzz. Their options are usage requirements of the library, so they
# reach all that links it and none of the programs that the tests trace.

add_library(bts_instrumentation INTERFACE)

if(CMAKE_BUILD_TYPE MATCHES "^(Sanitize|Fuzz)$")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  if(CMAKE_BUILD_TYPE STREQUAL "Fuzz")
    list(APPEND sanitizers -fsanitize=fuzzer-no-link)
  endif()
  target_compile_options(bts_instrumentation INTERFACE ${sanitizers} -g1 -fno-omit-frame-pointer)
  target_compile_definitions(bts_instrumentation INTERFACE _GLIBCXX_ASSERTIONS)
  # A kernel that randomises 32 bits can load a PIE into the heap of GCC 12's AddressSanitizer.
  target_link_options(bts_instrumentation INTERFACE ${sanitizers}
    $<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,EXECUTABLE>:-no-pie>)
endif()
