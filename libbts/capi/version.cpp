// SPDX-License-Identifier: MIT
#include <bts/bts.h>

const char* bts_version() {
  return BTS_VERSION;
}
