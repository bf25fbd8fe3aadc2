# SPDX-License-Identifier: MIT
# Builds as part of btstrace, or by itself against an installed libbts.
cmake_minimum_required(VERSION 3.25)
project(bts_examples LANGUAGES C CXX)

if(NOT TARGET bts::bts)
  find_package(bts 0.1 REQUIRED)
endif()

add_subdirectory(crash)

add_executable(debugger debugger.cpp)
target_link_libraries(debugger PRIVATE bts::bts)

add_executable(why why.cpp)
target_link_libraries(why PRIVATE bts::bts)

# It needs the module's header, but not the library.
add_executable(requests requests.c)
target_include_directories(requests PRIVATE
  $<TARGET_PROPERTY:bts::bts,INTERFACE_INCLUDE_DIRECTORIES>)

# The same tracer needs no module once it uses the names of <bts/ptrace.h>.
add_executable(requests_anywhere requests.c)
target_compile_definitions(requests_anywhere PRIVATE ptrace=bts_ptrace waitpid=bts_waitpid)
target_link_libraries(requests_anywhere PRIVATE bts::bts)
