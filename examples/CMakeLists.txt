# SPDX-License-Identifier: MIT
# Builds as part of btstrace, or by itself against an installed libbts.
cmake_minimum_required(VERSION 3.25)
project(bts_examples LANGUAGES C CXX)

if(NOT TARGET bts::bts)
  find_package(bts 0.1 REQUIRED)
endif()

add_subdirectory(crash)
