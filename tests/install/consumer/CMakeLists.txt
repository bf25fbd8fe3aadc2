# SPDX-License-Identifier: MIT
# Somebody else's project, which takes libbts from the system or from a git repository.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)

if(BTS_REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(bts GIT_REPOSITORY ${BTS_REPOSITORY} GIT_TAG main)
  FetchContent_MakeAvailable(bts)
else()
  find_package(bts 0.1 REQUIRED)
endif()

add_executable(consumer main.c)
target_link_libraries(consumer PRIVATE bts::bts)
