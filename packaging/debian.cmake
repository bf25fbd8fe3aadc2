# SPDX-License-Identifier: MIT
# A Debian package for each component of cmake/install.cmake, made by scripts/package.

set(BTS_PACKAGE_MAINTAINER "btstrace maintainers <root@localhost>"
  CACHE STRING "The Maintainer field of the Debian packages")

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/compress-manuals.cmake)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER ${BTS_PACKAGE_MAINTAINER})
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_TOOL_PACKAGE_NAME btstrace)
set(CPACK_DEBIAN_TOOL_PACKAGE_SUGGESTS "gdb, ptrace-bts-dkms")
set(CPACK_DEBIAN_TOOL_DESCRIPTION
  "Records the branches that a program takes, shows them, and lets GDB step\nbackwards.")

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libbts${BTS_ABI_VERSION})
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libs)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The shared library, for debuggers and other tracers.")

set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_NAME libbts-dev)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEVELOPMENT_PACKAGE_DEPENDS
  "libbts${BTS_ABI_VERSION} (= ${PROJECT_VERSION}), libc6-dev")
set(CPACK_DEBIAN_DEVELOPMENT_DESCRIPTION "The library's C and C++ headers, and examples.")

set(CPACK_DEBIAN_PYTHON_PACKAGE_NAME python3-btstrace)
set(CPACK_DEBIAN_PYTHON_PACKAGE_SECTION python)
set(CPACK_DEBIAN_PYTHON_PACKAGE_DEPENDS
  "libbts${BTS_ABI_VERSION} (>= ${PROJECT_VERSION}), python3 (>= 3.10)")
set(CPACK_DEBIAN_PYTHON_DESCRIPTION "The Python package, which opens traces and runs sessions.")

configure_file(${CMAKE_CURRENT_LIST_DIR}/postinst.in packaging/postinst @ONLY)
configure_file(${CMAKE_CURRENT_LIST_DIR}/prerm.in packaging/prerm @ONLY)
set(CPACK_DEBIAN_DKMS_PACKAGE_NAME ptrace-bts-dkms)
set(CPACK_DEBIAN_DKMS_PACKAGE_SECTION kernel)
set(CPACK_DEBIAN_DKMS_PACKAGE_DEPENDS "dkms")
set(CPACK_DEBIAN_DKMS_PACKAGE_CONTROL_EXTRA
  ${PROJECT_BINARY_DIR}/packaging/postinst ${PROJECT_BINARY_DIR}/packaging/prerm)
set(CPACK_DEBIAN_DKMS_DESCRIPTION "The source of the kernel module ptrace_bts, which DKMS builds.")

include(CPack)
