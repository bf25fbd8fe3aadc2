# SPDX-License-Identifier: MIT
bts_add_test(analysis_test continuity_test.cpp diagnosis_test.cpp
  escape_test.cpp loop_folder_test.cpp
  pack_test.cpp resolver_test.cpp stack_test.cpp symbols_test.cpp
  timeline_test.cpp)
add_dependencies(analysis_test crash_example)
