# SPDX-License-Identifier: MIT
# One program at two kinds of address; the tests of the examples use both.
add_executable(countdown countdown.S)
target_link_options(countdown PRIVATE -nostdlib -static-pie)
add_executable(countdown_fixed countdown.S)
target_link_options(countdown_fixed PRIVATE -nostdlib -static)

bts_add_test(capi_test boundary_test.cpp file_test.cpp history_test.cpp resolver_test.cpp
  session_test.cpp times_test.cpp)
add_dependencies(capi_test countdown record_subject)
