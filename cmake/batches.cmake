# SPDX-License-Identifier: MIT
# Compiles the C++ files that a target has in one folder as a single unit. Most of a small file's
# cost is the headers that its neighbours include too, so this makes a full build, and clang-tidy,
# several times as fast. The price: file-local names must be unique within a folder.

function(bts_batch_target target)
  get_target_property(sources ${target} SOURCES)
  get_target_property(base ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "^[^$]*\\.cpp$")
  list(LENGTH sources count)
  if(count LESS 2)
    return()
  endif()
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ON
    UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTBEGIN(bugprone-suspicious-include)"
    UNITY_BUILD_CODE_AFTER_INCLUDE "// NOLINTEND(bugprone-suspicious-include)")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base} NORMALIZE)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Applies to every target in `directory` and below.
function(bts_batch_sources directory)
  get_directory_property(targets DIRECTORY ${directory} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    bts_batch_target(${target})
  endforeach()
  get_directory_property(children DIRECTORY ${directory} SUBDIRECTORIES)
  foreach(child IN LISTS children)
    bts_batch_sources(${child})
  endforeach()
endfunction()
