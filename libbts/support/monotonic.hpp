// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <ctime>

namespace bts {

// CLOCK_MONOTONIC, in nanoseconds: the clock of every time in a trace.
inline std::uint64_t monotonic_ns() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * std::uint64_t{1'000'000'000} + time.tv_nsec;
}

}  // namespace bts
