// SPDX-License-Identifier: MIT
// Keeps what led to a thread's faults, since their handlers may run for longer than the ring lasts.
//
// Some runtimes fault on purpose, many thousand times a second, and copying a ring costs several
// times as much as a signal does. So a fault is kept *in full*, with the ring and the stack, unless
// the process has lived through the same fault before. Then it is kept *in brief*, with the
// registers and the last few records.
#pragma once

#include <csignal>
#include <map>
#include <tuple>
#include <vector>

#include "records/thread_evidence.hpp"
#include "sources/traced_thread.hpp"

namespace bts {

inline constexpr std::uint64_t most_copied_records = 1 << 20;

// Fewer, if the ring holds fewer.
history copy_newest_records(record_store& ring, std::uint64_t count);

// Whether it takes the registers to tell what went wrong: a bad branch target, or a full stack.
bool needs_registers(const siginfo_t& signal, const registers& regs);

// For a stopped thread, whose memory is still as it was when it had these registers.
std::shared_ptr<const crash_state> capture_crash(const traced_thread& thread,
                                                 const registers& regs);

class fault_keeper {
 public:
  // Keeps `faults` up to date.
  fault_keeper(const traced_thread& thread, std::vector<kept_fault>& faults)
      : thread_(thread), faults_(faults) {}

  // For threads that run the same program: what one has lived through, all have.
  void share_experience_of(const fault_keeper& other) { survived_ = other.survived_; }
  void program_replaced();

  // The thread is at the handler's first instruction. `struck` are the registers from before.
  void handler_entered(const signal_delivered& signal, const registers& struck,
                       record_store& records);
  void handler_returned(sequence_number sequence, std::uint64_t to);
  // A stack that leads through the signal frame of a brief fault also serves as that fault's.
  void lend_stack(const saved_stack& later);

 private:
  // The instruction, the signal, its code, and whether the address was near null.
  using fault_kind = std::tuple<std::uint64_t, int, int, bool>;

  struct running_handler {
    std::uint64_t signal_frame = 0;  // The stack pointer as it was entered.
    std::uint64_t struck_pc = 0;
    std::shared_ptr<const handled_fault> fault;  // Null for any other signal.
  };

  static fault_kind kind_of(const signal_delivered& signal);
  kept_fault capture(const signal_delivered& signal, const registers& struck,
                     record_store& records);
  void end_handler(handler_outcome outcome, sequence_number sequence = 0, std::uint64_t to = 0);
  void replace(const std::shared_ptr<const handled_fault>& old, handled_fault changed);
  void note_survived(const handled_fault& fault);
  void make_room();

  const traced_thread& thread_;
  std::vector<kept_fault>& faults_;
  std::vector<running_handler> handlers_;  // From the outermost fault's on.
  std::shared_ptr<std::map<fault_kind, std::uint64_t>> survived_ =
      std::make_shared<std::map<fault_kind, std::uint64_t>>();
  sequence_number last_kept_in_full_ = 0;
};

}  // namespace bts
