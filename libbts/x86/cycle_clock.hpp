// SPDX-License-Identifier: MIT
// The processor's time stamp counter, which a thread can read with no system call and no help from
// the program's own libraries, as CLOCK_MONOTONIC.
#pragma once

#include <algorithm>
#include <cstdint>

namespace bts {

// Holds for the counts of the recent past. The kernel slews its clock, so take a new one each time.
struct cycle_scale {
  std::uint64_t cycles = 0;  // At `ns`.
  std::uint64_t ns = 0;
  double ns_per_cycle = 0;
  std::uint32_t slack_ns = 0;

  // The truth lies from this time up to `slack_ns` later. Any count is accepted: none gives a time
  // after the scale was taken.
  [[nodiscard]] std::uint64_t earliest_ns(std::uint64_t count) const {
    const auto age = std::max<std::int64_t>(static_cast<std::int64_t>(cycles - count), 0);
    const double age_ns = std::min(static_cast<double>(age) * ns_per_cycle + slack_ns * 0.5,
                                   static_cast<double>(static_cast<std::int64_t>(ns / 2)));
    return ns - static_cast<std::int64_t>(age_ns);
  }
};

// Measures the counter against the clock as it goes, so it takes no time to calibrate.
class cycle_clock {
 public:
  cycle_clock();
  cycle_scale scale();

 private:
  struct reading {
    std::uint64_t cycles = 0;
    std::uint64_t ns = 0;
    std::uint64_t uncertain_cycles = 0;
  };
  static reading read_both();

  // The rate is taken over the time since `older_`, which is one or two seconds.
  reading older_;
  reading newer_;
  double ns_per_cycle_ = 0;
  bool is_settled_ = false;  // It is from a long enough time to check later rates against.
  std::uint32_t least_slack_ns_;
};

}  // namespace bts
