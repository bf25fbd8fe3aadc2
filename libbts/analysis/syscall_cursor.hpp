// SPDX-License-Identifier: MIT
#pragma once

#include <cstddef>
#include <vector>

#include <bts/time.hpp>

#include "analysis/time_meter.hpp"

namespace bts {

// A thread's system calls, oldest first, to go along with a walk over its records.
class syscall_cursor {
 public:
  syscall_cursor(const trace& source, thread_id thread, sequence_range range)
      : times_(times_of(source, thread)) {
    for_each_part(range, source.records(thread).range(),
                  [this](sequence_range part) { parts_.push_back(part); });
    fetch();
  }

  // Whether there is another, and it came before record `now`.
  [[nodiscard]] bool is_due(sequence_number now) const {
    return due_ <= now && next_ < calls_.size();
  }
  timed_syscall take() {
    const timed_syscall call = calls_[next_++];
    fetch();
    return call;
  }

 private:
  void fetch() {
    while (next_ == calls_.size() && next_part_ < parts_.size()) {
      calls_ = times_.system_calls(parts_[next_part_++]);
      next_ = 0;
    }
    due_ = next_ < calls_.size() ? calls_[next_].sequence : all_sequences.total;
  }

  thread_times times_;
  std::vector<sequence_range> parts_;
  std::size_t next_part_ = 0;
  std::vector<timed_syscall> calls_;
  std::size_t next_ = 0;
  sequence_number due_ = 0;
};

}  // namespace bts
