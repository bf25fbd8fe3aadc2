# SPDX-License-Identifier: MIT
# The package needs no compiling. Links make it importable from the build tree's python/.
set(package ${CMAKE_CURRENT_BINARY_DIR}/btstrace)
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS btstrace/*.py btstrace/py.typed)
foreach(file IN LISTS files ITEMS ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libbts.so.${BTS_ABI_VERSION})
  cmake_path(GET file FILENAME name)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(BTS_INSTALL)
  install(FILES ${files} DESTINATION lib/python3/dist-packages/btstrace COMPONENT python)
endif()
