# SPDX-License-Identifier: MIT
add_test(NAME python_test COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/package_test.py)
set_tests_properties(python_test PROPERTIES LABELS unsanitized TIMEOUT 300 ENVIRONMENT
  "PYTHONPATH=${PROJECT_BINARY_DIR}/python;BTS_BUILD_DIR=${PROJECT_BINARY_DIR}")
