# SPDX-License-Identifier: MIT
find_package(PkgConfig REQUIRED)
find_package(fmt REQUIRED)
find_path(XBYAK_INCLUDE_DIR xbyak/xbyak.h REQUIRED)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
pkg_check_modules(BTS_DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL
  libcap libdw libelf liblzma libutf8proc libzstd zlib)
set(dependencies fmt::fmt ${ZYDIS_LIBRARY} ${IBERTY_LIBRARY} PkgConfig::BTS_DEPENDENCIES)
set(public_headers ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/kernel/uapi)
# A project in C alone has no C++ compiler to ask for it.
set(cxx_standard $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_20>)

# In the order in which they build on each other. Each adds its object files to `objects`.
include(${PROJECT_SOURCE_DIR}/cmake/layers.cmake)
foreach(layer support records x86 process maps sources session ptrace file symbols triggers analysis
    export capi)
  add_subdirectory(${layer})
  list(APPEND objects $<TARGET_OBJECTS:bts_${layer}>)
endforeach()

add_library(bts_static STATIC ${objects})
set_target_properties(bts_static PROPERTIES LINKER_LANGUAGE CXX)
target_include_directories(bts_static PUBLIC ${public_headers})
target_link_libraries(bts_static PUBLIC bts_instrumentation PRIVATE ${dependencies})
target_compile_features(bts_static INTERFACE ${cxx_standard})

add_library(bts SHARED ${objects})
set(export_map ${CMAKE_CURRENT_SOURCE_DIR}/libbts.map)
set_target_properties(bts PROPERTIES
  LINKER_LANGUAGE CXX
  VERSION ${BTS_ABI_VERSION}.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
  SOVERSION ${BTS_ABI_VERSION}
  LINK_DEPENDS ${export_map})
target_link_options(bts PRIVATE
  LINKER:--version-script=${export_map} LINKER:-z,defs,-z,relro,-z,now,--as-needed)
target_include_directories(bts INTERFACE "$<BUILD_INTERFACE:${public_headers}>")
target_link_libraries(bts PUBLIC $<BUILD_INTERFACE:bts_instrumentation> PRIVATE ${dependencies})
target_compile_features(bts INTERFACE ${cxx_standard})

# For LD_PRELOAD. It finds libbts beside itself, wherever the two are installed.
add_library(bts_shim MODULE ptrace/shim.c)
set_target_properties(bts_shim PROPERTIES OUTPUT_NAME bts-ptrace INSTALL_RPATH $ORIGIN)
target_link_options(bts_shim PRIVATE LINKER:-z,defs,-z,relro,-z,now)
target_link_libraries(bts_shim PRIVATE bts)

add_library(bts::bts ALIAS bts)
add_library(bts::static ALIAS bts_static)

# For tests and benchmarks that reach behind the public headers.
add_library(bts_internal INTERFACE)
target_include_directories(bts_internal INTERFACE .)
target_link_libraries(bts_internal INTERFACE bts_static)
