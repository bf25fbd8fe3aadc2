# SPDX-License-Identifier: MIT
# What `cmake --install` installs. Each component is also a Debian package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Installs the pages of docs/man that match a pattern, each into its section.
function(bts_install_manual component pattern)
  file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/man/${pattern})
  foreach(page IN LISTS pages)
    string(REGEX MATCH "[0-9]$" section ${page})
    install(FILES ${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section} COMPONENT ${component})
  endforeach()
endfunction()

function(bts_install_licence component package licence)
  install(FILES ${licence} RENAME copyright
    DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/${package} COMPONENT ${component})
endfunction()

# The tool.
if(BTS_BUILD_TOOL)
  install(TARGETS btstrace COMPONENT tool)
  install(FILES packaging/btstrace.bash RENAME btstrace
    DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions COMPONENT tool)
  install(DIRECTORY docs/ DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT tool PATTERN man EXCLUDE)
  bts_install_manual(tool *.1)
  bts_install_licence(tool btstrace LICENSE)
endif()

# The library, and what it takes to build against it.
install(TARGETS bts EXPORT bts
  LIBRARY COMPONENT library NAMELINK_COMPONENT development
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS bts_shim LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT library)
bts_install_licence(library libbts${BTS_ABI_VERSION} LICENSE)

install(DIRECTORY libbts/include/bts TYPE INCLUDE COMPONENT development)
install(FILES kernel/uapi/ptrace_bts.h TYPE INCLUDE COMPONENT development)
install(DIRECTORY examples/ DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/libbts-dev/examples
  COMPONENT development)
bts_install_manual(development *.[23])
bts_install_licence(development libbts-dev LICENSE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/bts)
install(EXPORT bts NAMESPACE bts:: FILE bts-config.cmake
  DESTINATION ${package_folder} COMPONENT development)
write_basic_package_version_file(bts-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/bts-config-version.cmake
  DESTINATION ${package_folder} COMPONENT development)

# Paths are relative to the file itself, so that it holds under any --prefix.
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR
  BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR} OUTPUT_VARIABLE include_from_lib)
configure_file(packaging/libbts.pc.in libbts.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/libbts.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)

# python/CMakeLists.txt installs the rest of this one.
bts_install_licence(python python3-btstrace LICENSE)

# The module's source, where DKMS looks for it if the prefix is /usr.
set(module_folder src/ptrace-bts-${PROJECT_VERSION})
configure_file(packaging/dkms.conf.in dkms.conf @ONLY)
install(FILES Kbuild ${PROJECT_BINARY_DIR}/dkms.conf DESTINATION ${module_folder} COMPONENT dkms)
install(DIRECTORY kernel DESTINATION ${module_folder} COMPONENT dkms
  FILES_MATCHING PATTERN *.c PATTERN *.h PATTERN *.mod.c EXCLUDE)
bts_install_licence(dkms ptrace-bts-dkms kernel/COPYING)
