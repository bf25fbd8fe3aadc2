// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

namespace bts {

// Makes a system call in this process with no help from libc, whose functions a preloaded library
// may have replaced. A failure is its errno negated.
inline long direct_call(long number, std::uint64_t first, std::uint64_t second, std::uint64_t third,
                        std::uint64_t fourth = 0, std::uint64_t fifth = 0) {
  asm volatile("mov %4, %%r10; mov %5, %%r8; syscall"
               : "+a"(number)
               : "D"(first), "S"(second), "d"(third), "r"(fourth), "r"(fifth)
               : "rcx", "r8", "r10", "r11", "memory");
  return number;
}

}  // namespace bts
