# SPDX-License-Identifier: MIT
# Makes the layers of libbts point one way; docs/architecture.md lists them.
#
# No layer has libbts/ on its include path. Each has a folder in the build tree instead, with links
# to its own headers, private and public, and sees only the folders of the layers that it uses. So
# an include that points the wrong way is not found.

# bts_add_layer(NAME [USES LAYER...] [PUBLISHES HEADER...]), in libbts/NAME/CMakeLists.txt.
#
# Makes bts_NAME, the object files of the folder, and bts_NAME_headers, for those who use the layer.
# A layer also sees all that the layers under USES do. PUBLISHES names its files in include/bts.
function(bts_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;PUBLISHES")

  set(view ${CMAKE_CURRENT_BINARY_DIR}/include)
  file(REMOVE_RECURSE ${view}/bts)
  file(MAKE_DIRECTORY ${view}/bts)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${name} SYMBOLIC)
  foreach(header IN LISTS layer_PUBLISHES)
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/libbts/include/bts/${header} ${view}/bts/${header}
      SYMBOLIC)
  endforeach()
  add_library(bts_${name}_headers INTERFACE)
  target_include_directories(bts_${name}_headers INTERFACE ${view})
  foreach(used IN LISTS layer_USES)
    target_link_libraries(bts_${name}_headers INTERFACE bts_${used}_headers)
  endforeach()

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(bts_${name} OBJECT ${sources})
  set_target_properties(bts_${name} PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_link_libraries(bts_${name} PRIVATE
    bts_${name}_headers bts_instrumentation ${dependencies})
  # The ABI check reads the types from the debug information.
  target_compile_options(bts_${name} PRIVATE $<$<CONFIG:Release>:-g -fno-var-tracking>)
endfunction()
