// SPDX-License-Identifier: MIT
#include "process/eagerness.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdint>

#include "support/monotonic.hpp"

namespace bts {

bool yield_unless_crowded() {
  constexpr std::uint64_t long_yield_ns = 500'000;
  constexpr std::uint64_t longest_pause_ns = 10'000'000'000;
  // The pause doubles for as long as each try meets a crowd, so that tries cost ever less.
  thread_local std::uint64_t pause_ns = 0;
  thread_local std::uint64_t paused_until_ns = 0;

  const std::uint64_t before_ns = monotonic_ns();
  if (before_ns < paused_until_ns) return false;
  sched_yield();
  const std::uint64_t after_ns = monotonic_ns();
  const std::uint64_t lost_ns = after_ns - before_ns;
  if (lost_ns < long_yield_ns) return true;
  const bool is_still_crowded = before_ns - paused_until_ns < pause_ns;
  pause_ns = std::min(is_still_crowded ? 2 * pause_ns + lost_ns : lost_ns,
                      std::min(64 * lost_ns, longest_pause_ns));
  paused_until_ns = after_ns + pause_ns;
  return false;
}

}  // namespace bts
