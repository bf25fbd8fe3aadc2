// SPDX-License-Identifier: MIT
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sources/time/time_log.hpp"

namespace bts {

// Turns what is seen of one thread into marks and system calls that never go backwards, and keeps
// them for as long as their records last. Nothing that it is given is trusted to be in order.
class time_keeper {
 public:
  // `streams`: everything is also kept until take_unstreamed().
  time_keeper(std::uint64_t ring_records, bool streams);

  [[nodiscard]] const time_mark& last() const { return last_; }
  // How far back the times of records can be of use.
  [[nodiscard]] std::uint64_t reach() const { return unstreamed_ ? UINT64_MAX : ring_records_; }
  void mark(time_mark next);
  // A thread that is free to run was seen at this place. If it has not moved for a while, it has
  // stalled.
  void sample(const time_mark& seen);
  void add_branches(std::span<const branch_time> branches, std::uint32_t slack_ns);

  // A call that a stop has cut short is most often made again, and that counts as the same call.
  // So it stays open until it is known that the program has seen it fail.
  [[nodiscard]] const timed_syscall* open_call() const { return call_ ? &*call_ : nullptr; }
  [[nodiscard]] bool is_in_kernel() const { return call_ && !is_cut_short_; }
  // Takes the number and the arguments. The call starts with the next mark of a system call.
  void open(const timed_syscall& call);
  void cut_short(std::int64_t result);
  void reopen() { is_cut_short_ = false; }
  // The call ended at the last mark.
  void close(std::int64_t result);
  void close_if_cut_short();
  // It was never made.
  void cancel() { call_.reset(); }

  // Records that are kept elsewhere after the ring has moved on, and so keep their times.
  void keep_also(std::vector<sequence_range> ranges);
  // Adds the time that a waiting thread has waited since its last mark.
  void catch_up(std::uint64_t now_ns);
  // Nothing more will be added.
  void finish();

  [[nodiscard]] thread_times times(std::uint64_t now_ns);
  [[nodiscard]] bool has_much_unstreamed() const;
  time_block_list take_unstreamed();

 private:
  template <typename... Items>
  void store(const Items&... items);
  void prune();
  [[nodiscard]] std::optional<timed_syscall> unfinished_call(std::uint64_t now_ns) const;

  std::uint64_t ring_records_;
  std::vector<sequence_range> also_kept_;
  time_log kept_;
  std::size_t size_to_prune_at_ = 0;
  std::optional<time_log> unstreamed_;

  time_mark last_;
  std::uint64_t stalled_until_ns_ = 0;
  std::optional<timed_syscall> call_;
  bool has_call_started_ = false;
  bool is_cut_short_ = false;
  bool is_finished_ = false;
};

}  // namespace bts
