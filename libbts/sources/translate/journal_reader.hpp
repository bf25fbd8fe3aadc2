// SPDX-License-Identifier: MIT
// The tracer's side of the journal in which the gate logs failed system calls and output.
#pragma once

#include "sources/translate/thread_buffer.hpp"

namespace bts::translate {

// Passes what is new in a thread's journal to traced_thread::note_syscall().
class journal_reader {
 public:
  // Whatever an earlier thread has left in the journal is skipped.
  void start(const syscall_journal& journal);
  // The thread may be running. It must be called before each new lap.
  void read(traced_thread& thread, thread_buffer& buffer);

 private:
  std::uint64_t failures_read_ = 0;
  std::uint64_t writes_read_ = 0;
};

}  // namespace bts::translate
