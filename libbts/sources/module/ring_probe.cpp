// SPDX-License-Identifier: MIT
#include "sources/module/ring_probe.hpp"

#include "sources/time/time_keeper.hpp"
#include "support/monotonic.hpp"

namespace bts {
namespace {

// BTS_HEADROOM in the module's hardware.c.
constexpr std::uint64_t most_unfetched_records = 3072;

}  // namespace

void ring_probe::start() {
  written_ = ring_.written();
  looked_ns_ = monotonic_ns();
}

progress_probe::sighting ring_probe::look(time_keeper& out, cycle_clock& /*cycles*/,
                                          urgency /*wanted*/) {
  const std::uint64_t before_ns = monotonic_ns();
  const sequence_number written = ring_.written();
  if (lags_ && written - written_ < most_unfetched_records) return sighting::awake;
  const std::uint64_t earliest_ns = lags_ ? looked_ns_ : before_ns;
  if (const std::uint64_t slack_ns = monotonic_ns() - earliest_ns; slack_ns <= UINT32_MAX) {
    out.sample(
        {written, earliest_ns, activity::running, false, static_cast<std::uint32_t>(slack_ns)});
  }
  written_ = written;
  looked_ns_ = before_ns;
  return sighting::awake;
}

}  // namespace bts
