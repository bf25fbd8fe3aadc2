// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>

namespace bts {

class cycle_clock;
class time_keeper;

// How a source sees, with no stop, how far one of its running threads has come. Every call is made
// under the sampler's lock, most of them on the sampler's thread: so a probe must touch nothing but
// its own state, and the memory that the running thread writes to.
class progress_probe {
 public:
  enum class sighting {
    awake,
    flooding,  // It logs so much that it will have to stop unless it is looked at again very soon.
    asleep,    // It is in the system call that it was in at the last look.
  };
  enum class urgency { routine, everything };

  // A byte in the program's memory that sleepers can set as they wake.
  struct doorbell {
    const void* space = nullptr;  // Threads with the same value here can share one.
    std::uint64_t address = 0;
    std::uint8_t* is_rung = nullptr;
  };

  virtual ~progress_probe() = default;

  // Tells `out` what is new. A routine look may leave what is costly to a later one.
  virtual sighting look(time_keeper& out, cycle_clock& cycles, urgency wanted) = 0;

  // For a probe that can find its thread asleep.
  [[nodiscard]] virtual doorbell own_bell() const { return {}; }
  // 0 for none.
  virtual void ring_on_waking(std::uint64_t /*address*/) {}
};

}  // namespace bts
