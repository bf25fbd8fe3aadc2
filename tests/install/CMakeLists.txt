# SPDX-License-Identifier: MIT

# bts_add_install_test(NAME LABELS ARGUMENT...) runs NAME_test.sh.
function(bts_add_install_test name labels)
  add_test(NAME ${name}_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh ${ARGN})
  set_tests_properties(${name}_test PROPERTIES LABELS "${labels}" TIMEOUT 900 ENVIRONMENT
    "BTS_BUILD_DIR=${PROJECT_BINARY_DIR};BTS_VERSION=${PROJECT_VERSION};BTS_ABI_VERSION=${BTS_ABI_VERSION}")
endfunction()

bts_add_install_test(examples "" ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} step translate)
bts_add_install_test(completion unsanitized)
bts_add_install_test(manual unsanitized)
bts_add_install_test(prefix unsanitized)
bts_add_install_test(fetch_content unsanitized)
bts_add_install_test(packages guest)
bts_add_install_test(static guest)
# With no times from an earlier run, CTest starts the costliest first.
set_tests_properties(packages_test PROPERTIES COST 60)

# Only so that clang-tidy knows how the tests compile it.
add_library(consumer_source OBJECT EXCLUDE_FROM_ALL consumer/main.c)
target_link_libraries(consumer_source PRIVATE bts::bts)
