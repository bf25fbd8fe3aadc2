// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include <bts/source.hpp>

#include "sources/module/ring_reader.hpp"
#include "sources/time/progress_probe.hpp"

namespace bts {

// Reads how many records the module has written for a running thread.
//
// Under `trap` that is exact. Under `hardware` the count lags by what the processor has stored and
// the module has not fetched, so a mark is made only once the count has grown by more than that,
// and reaches back to the look before.
class ring_probe final : public progress_probe {
 public:
  // The ring must stay mapped while the probe is watched.
  ring_probe(const ring_reader& ring, source_kind source)
      : ring_(ring), lags_(source == source_kind::hardware) {}

  // For a thread that is about to be resumed.
  void start();
  sighting look(time_keeper& out, cycle_clock& cycles, urgency wanted) override;

 private:
  const ring_reader& ring_;
  bool lags_;
  // The last look that gave a mark.
  sequence_number written_ = 0;
  std::uint64_t looked_ns_ = 0;
};

}  // namespace bts
