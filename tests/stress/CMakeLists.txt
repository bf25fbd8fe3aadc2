# SPDX-License-Identifier: MIT
# tests/hardware runs both programs, in its guests.
add_executable(bts_stress main.cpp requester.cpp subject.cpp tracer.cpp)
target_include_directories(bts_stress PRIVATE ${PROJECT_SOURCE_DIR}/kernel/uapi)
# Its subjects exec it again and again, which is far quicker without libraries to load.
target_link_options(bts_stress PRIVATE -static)

add_executable(unprivileged_test unprivileged_test.cpp)
target_link_libraries(unprivileged_test PRIVATE traced_child)
