# SPDX-License-Identifier: MIT
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

bts_add_test(file_test
  damage_test.cpp evidence_test.cpp growth_test.cpp keys_test.cpp made_trace.cpp output_test.cpp
  round_trip_test.cpp times_test.cpp)
target_link_libraries(file_test PRIVATE ${RAPIDCHECK_LIBRARY})
