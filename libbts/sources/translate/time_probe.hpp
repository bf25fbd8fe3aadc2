// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>

#include "sources/time/progress_probe.hpp"
#include "sources/translate/call_stamp.hpp"
#include "sources/translate/layout.hpp"

namespace bts::translate {

class thread_buffer;

// Reads the position, the time_journal and the call_stamps of a thread that runs in the cache. The
// program can write them all, so each value is copied, then checked.
class time_probe final : public progress_probe {
 public:
  // For a thread that is about to enter the cache, and that is not being watched. `space` stands
  // for its address space.
  void start(thread_buffer& buffer, const void* space);

  sighting look(time_keeper& out, cycle_clock& cycles, urgency wanted) override;
  [[nodiscard]] doorbell own_bell() const override { return bell_; }
  void ring_on_waking(std::uint64_t address) override;

 private:
  [[nodiscard]] sequence_number sequence_at(std::uint64_t position) const;
  void take_steps(std::uint64_t steps, const cycle_scale& scale, time_keeper& out);
  void take_stamps(cycle_clock& cycles, time_keeper& out);

  const control_block* control_ = nullptr;
  time_journal* journal_ = nullptr;
  doorbell bell_;

  // The part of the lap that was left when the thread entered.
  sequence_number first_sequence_ = 0;
  std::uint64_t first_position_ = 0;
  std::uint64_t last_position_ = 0;
  std::uint64_t steps_taken_ = 0;
  std::uint64_t looked_ns_ = 0;

  stamp_reader stamps_;
  sequence_number stamped_until_ = 0;  // Records before this have had their stamps taken.
  unsigned looks_since_stamps_ = 0;
};

}  // namespace bts::translate
