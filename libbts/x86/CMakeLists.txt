# SPDX-License-Identifier: MIT
bts_add_layer(x86
  USES records
  PUBLISHES system_calls.hpp)

# The tables of system_call_names.cpp.
foreach(bits 32 64)
  find_file(BTS_UNISTD_${bits} asm/unistd_${bits}.h REQUIRED)
  file(STRINGS ${BTS_UNISTD_${bits}} calls REGEX "^#define __NR_")
  list(TRANSFORM calls REPLACE "#define __NR_([a-z0-9_]+) ([0-9]+)" "{\\2, \"\\1\"},")
  list(JOIN calls "\n" calls)
  file(CONFIGURE OUTPUT include/system_calls_${bits}.inc CONTENT "${calls}\n")
endforeach()
