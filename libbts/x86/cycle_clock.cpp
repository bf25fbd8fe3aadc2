// SPDX-License-Identifier: MIT
#include "x86/cycle_clock.hpp"

#include <cmath>
#include <string>

#include "support/monotonic.hpp"
#include "support/proc_files.hpp"

namespace bts {
namespace {

// `rdtsc` may run a little ahead of the instructions before it.
constexpr std::uint32_t usual_slack_ns = 400;
constexpr std::uint32_t unstable_slack_ns = 2'000'000;
constexpr std::uint64_t settling_ns = 10'000'000;
constexpr std::uint64_t rate_period_ns = 1'000'000'000;

// The kernel withdraws the counter if it finds that processors disagree, or that it changes pace.
bool counter_is_stable() {
  const auto sources =
      read_whole_file("/sys/devices/system/clocksource/clocksource0/available_clocksource");
  return !sources || sources->find("tsc") != std::string::npos;
}

std::uint64_t read_counter() {
  __builtin_ia32_lfence();
  return __builtin_ia32_rdtsc();
}

}  // namespace

cycle_clock::cycle_clock()
    : older_(read_both()),
      newer_(older_),
      least_slack_ns_(counter_is_stable() ? usual_slack_ns : unstable_slack_ns) {}

// An interrupt may come between the two, so it takes the best of a few tries.
cycle_clock::reading cycle_clock::read_both() {
  constexpr std::uint64_t close_enough = 400;
  reading best{.uncertain_cycles = UINT64_MAX};
  for (int tries = 0; tries < 4 && best.uncertain_cycles > close_enough; ++tries) {
    const std::uint64_t before = read_counter();
    const std::uint64_t ns = monotonic_ns();
    const std::uint64_t taken = read_counter() - before;
    if (taken < best.uncertain_cycles) best = {before + taken / 2, ns, taken};
  }
  return best;
}

cycle_scale cycle_clock::scale() {
  const reading now = read_both();
  const std::uint64_t length_ns = now.ns - older_.ns;
  const double rate = static_cast<double>(length_ns) /
                      static_cast<double>(std::max<std::uint64_t>(now.cycles - older_.cycles, 1));
  if (is_settled_ && std::abs(rate - ns_per_cycle_) > ns_per_cycle_ / 500) {
    // The machine has been suspended or moved, and only one of the two went on meanwhile.
    older_ = newer_ = now;
    is_settled_ = false;
  } else {
    ns_per_cycle_ = rate;
    is_settled_ = length_ns >= settling_ns;
  }
  if (now.ns - newer_.ns >= rate_period_ns) {
    older_ = newer_;
    newer_ = now;
  }
  const double uncertain_ns = static_cast<double>(now.uncertain_cycles) * ns_per_cycle_;
  return {now.cycles, now.ns, ns_per_cycle_,
          static_cast<std::uint32_t>(std::clamp<double>(uncertain_ns, least_slack_ns_, 1e9))};
}

}  // namespace bts
