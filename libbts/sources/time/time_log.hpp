// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "records/time_blocks.hpp"

namespace bts {

// A mark that is_at_branch. With a mark at every call there are very many, so they are kept apart,
// and small.
struct branch_time {
  sequence_number sequence = 0;  // As in a mark: that of the record after the branch.
  std::uint64_t time_ns = 0;
};

// A thread's marks and system calls while it is being recorded. Each kind is added in order.
class time_log {
 public:
  void add(const time_mark& mark) { marks_.push_back(mark); }
  void add(timed_syscall call);
  void add(std::span<const branch_time> branches, std::uint32_t slack_ns);

  [[nodiscard]] std::size_t size() const {
    return marks_.size() + calls_.size() + branches_.size();
  }
  // Keeps what it takes to give times to these records, and the system calls among them.
  void keep_only(std::span<const sequence_range> wanted);
  void shrink_to_fit();

  // All that it holds, followed by the marks and the call of the present, which it does not keep.
  [[nodiscard]] time_block_list blocks(std::span<const time_mark> last_marks,
                                       const timed_syscall* unfinished) const;
  // The same, and it is left with only the last mark, from which the next blocks go on.
  time_block_list take_blocks(const timed_syscall* unfinished);

 private:
  [[nodiscard]] std::vector<time_mark> merged_marks(std::span<const time_mark> last_marks) const;
  [[nodiscard]] timed_syscall in_order(timed_syscall call) const;
  [[nodiscard]] std::vector<timed_syscall> calls_with(const timed_syscall* unfinished) const;

  std::vector<time_mark> marks_;
  std::vector<timed_syscall> calls_;
  std::vector<branch_time> branches_;
  std::uint32_t branch_slack_ns_ = 0;
  time_spent spent_before_;
};

}  // namespace bts
