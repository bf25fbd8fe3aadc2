// SPDX-License-Identifier: MIT
// How a thread enters and leaves a signal handler without stopping.
//
// The kernel builds every signal frame and takes it down again, from and to the program's own
// registers, so a handler sees and can edit an exact context. Only where the thread lands is ours:
// on the way in by handler_detour, and on the way out because the frame holds a cache address for
// the length of the sigreturn call. Each landing leaves a note in the control block, from which the
// tracer later makes the event.
#pragma once

#include <array>

#include "sources/translate/arena.hpp"
#include "sources/translate/assembler.hpp"

namespace bts::translate {

class code_cache;
class thread_buffer;

// The two routines. They are at the same offsets after every flush.
struct signal_gate {
  offset enter_handler{};  // For the kernel, in place of a handler.
  offset leave_handler{};  // For the call gate, at `gate_deciding`, in place of rt_sigreturn.
  offset handler_left{};   // Where that call lands.

  void reset(assembler& out);
};

// The tracer's side of those routines, for one thread.
class signal_passage {
 public:
  // A signal is about to be delivered to a thread with these registers.
  void expect_return_to(const registers& struck);
  // Before the thread enters the cache: translates what a handler is expected to return to.
  void prepare_return(traced_thread& thread, code_cache& cache, const arena& memory,
                      control_block& control, std::uint32_t rseq_signature) const;
  // The kernel is about to send the thread to signal_gate::enter_handler.
  void prepare_entry(control_block& control, std::uint64_t handler, std::uint64_t body);
  // Whether it has been sent there, and has not been seen to come out.
  [[nodiscard]] bool is_entering(const control_block& control) const;

  // Tells the thread of what the routines have noted, and says whether there was anything. The
  // thread may be running.
  bool report(traced_thread& thread, thread_buffer& buffer);
  // For a thread that has stopped at `state`: finishes a routine that it was in, and reports.
  void settle(traced_thread& thread, thread_buffer& buffer, stage state);

 private:
  std::array<std::uint64_t, 2> expected_{};
  std::uint64_t entered_handler_ = 0;  // Until that is reported.
  bool has_reported_return_ = false;
};

}  // namespace bts::translate
