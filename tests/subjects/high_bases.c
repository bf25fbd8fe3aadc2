// SPDX-License-Identifier: MIT
// Gives GS, and then FS, a base outside user space, which ptrace refuses to write.
#include <sys/auxv.h>

#include "subject.h"

static const uint64_t high = 0xffffffffffff0000;

int main(void) {
  enum { has_base_instructions = 2 };
  CHECK(getauxval(AT_HWCAP2) & has_base_instructions);
  uint64_t seen = 0;
  asm volatile("wrgsbase %0" : : "r"(high));
  work(100);
  CHECK(getpid() > 0);
  asm volatile("rdgsbase %0; wrgsbase %1" : "=&r"(seen) : "r"(0L));
  CHECK(seen == high);

  uint64_t own = 0;
  asm volatile("rdfsbase %0; wrfsbase %1" : "=&r"(own) : "r"(high) : "memory");
  work(1000);
  asm volatile("rdfsbase %0; wrfsbase %1" : "=&r"(seen) : "r"(own) : "memory");
  CHECK(seen == high);
}
