# SPDX-License-Identifier: MIT
# Language, warnings and output folders, for everything in the tree.

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
# The quickest to compile that still runs the tests at a fair speed.
set(CMAKE_C_FLAGS_DEV "-O1")
set(CMAKE_CXX_FLAGS_DEV "-O1")
# See sanitizers.cmake. The programs that the tests trace are built as in a release.
set(CMAKE_C_FLAGS_SANITIZE "-O2")
set(CMAKE_CXX_FLAGS_SANITIZE "-Og")
set(CMAKE_C_FLAGS_FUZZ "-O1")
set(CMAKE_CXX_FLAGS_FUZZ "-O1")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

option(BTS_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers)
if(BTS_WERROR)
  add_compile_options(-Werror)
endif()
# GCC 12 sees overlaps in std::string's operator+ that are not there (GCC bug 105329).
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict>)

if(CMAKE_LINKER_TYPE STREQUAL "mold" AND CMAKE_VERSION VERSION_LESS 3.29)
  add_link_options(-fuse-ld=mold)
endif()

# Adds each folder below the current one that has a CMakeLists.txt.
function(bts_add_subdirectories)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
