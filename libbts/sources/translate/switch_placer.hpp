// SPDX-License-Identifier: MIT
// Schedule records for system calls that cost no stop.
//
// Only the thread can put a record between two of its branches, and only the tracer has the times,
// from switch_watch. So the gate logs a *placeholder* for each record, which gets its time when it
// is expanded. The gate learns of context switches from getrusage. It asks before and after a call,
// and only if enough time has passed for there to have been one.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sources/step/switch_watch.hpp"
#include "sources/traced_thread.hpp"
#include "sources/translate/layout.hpp"
#include "x86/cycle_clock.hpp"

namespace Xbyak {
class Label;
}

namespace bts::translate {

class routine;

enum class call_side { before, after };

// For the gate, with the program's registers in the gate_frame. Goes to `trap` if there is no room.
// Clobbers rax, rcx, r11 and the flags.
void emit_switch_check(routine& code, call_side side, const Xbyak::Label& trap);

// The tracer's side of that, for one thread.
class switch_placer {
 public:
  switch_placer(traced_thread& thread, switch_watch& watch, record_log& log)
      : thread_(thread), watch_(watch), log_(log) {}

  // If not, every system call has to stop.
  [[nodiscard]] bool can_do_without_stops() const;
  // The thread is about to enter the cache, in a lap that ends at `end_of_lap`.
  void start(thread_slot& slot, std::uint64_t end_of_lap);
  // It has left it, perhaps from inside a system call. Adds the records that it has not logged.
  void finish(bool is_in_call);

  // Replaces the gaps that edge_table::expand() has made of placeholders. Returns how many.
  std::size_t fill_in(std::span<const raw_record> raw, record* out);

 private:
  [[nodiscard]] std::uint64_t pairs_placed() const;
  // By its number since start().
  std::optional<absence> find_absence(std::uint64_t number);
  std::optional<absence> time_of_call(std::uint64_t number);

  traced_thread& thread_;
  switch_watch& watch_;
  record_log& log_;
  thread_slot* slot_ = nullptr;  // From start() to finish().
  std::uint64_t started_ns_ = 0;
  std::vector<absence> absences_;
  std::optional<cycle_scale> scale_;  // Holds for so many steps of the time_journal.
  std::uint64_t steps_at_scale_ = 0;
};

}  // namespace bts::translate
