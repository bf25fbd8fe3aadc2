# SPDX-License-Identifier: MIT
find_package(fmt REQUIRED)
bts_add_test(analysis_test code_search_test.cpp continuity_test.cpp diagnosis_test.cpp
  escape_test.cpp loop_folder_test.cpp
  pack_test.cpp resolver_test.cpp stack_test.cpp symbols_test.cpp
  time_test.cpp timeline_test.cpp)
add_dependencies(analysis_test crash_example)

add_executable(named_code named_code.cpp)
target_compile_options(named_code PRIVATE -O1 -g -fcf-protection=none)
target_compile_definitions(analysis_test PRIVATE NAMED_CODE="$<TARGET_FILE:named_code>")
target_link_libraries(analysis_test PRIVATE fmt::fmt)
add_dependencies(analysis_test named_code)
