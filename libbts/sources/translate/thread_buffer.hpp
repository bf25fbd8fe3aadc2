// SPDX-License-Identifier: MIT
#pragma once

#include <span>
#include <vector>

#include <bts/record.hpp>

#include "sources/step/record_log.hpp"
#include "sources/translate/arena.hpp"
#include "sources/translate/edge_table.hpp"

namespace bts::translate {

class switch_placer;

// A thread's slot in the arena, and the buffer that it logs branches into.
//
// The thread runs a *lap* through the buffer, up to a guard page, and stops there. Its first laps
// are in its slot, and at the end of each the tracer copies the records out, still raw; few are
// ever expanded. A busy thread moves to a track. If that holds more than anybody can want, it is
// used as a ring, and nothing is copied until somebody reads.
//
// The program can write all of this memory, so each value is copied, then checked.
class thread_buffer final : public backlog {
 public:
  thread_buffer(arena& memory, shared<thread_slot> slot, const edge_table& edges, record_log& log,
                const session_options& options);
  thread_buffer(const thread_buffer&) = delete;
  thread_buffer& operator=(const thread_buffer&) = delete;
  // What has not been drained is lost.
  ~thread_buffer() override;

  [[nodiscard]] std::uint64_t control_address() const { return slot_.address; }
  [[nodiscard]] control_block& control() const { return slot_.data->control; }
  [[nodiscard]] syscall_journal& journal() const { return slot_.data->journal; }
  [[nodiscard]] time_journal& times() const { return slot_.data->times; }
  [[nodiscard]] thread_slot& slot() const { return *slot_.data; }
  // For a thread that logs schedule records too.
  void expand_with(switch_placer& switches) { switches_ = &switches; }
  // Null unless calls are timed.
  [[nodiscard]] call_stamps* stamps() const {
    return memory_.has_stamps() ? reinterpret_cast<call_stamps*>(slot_.data) - 1 : nullptr;
  }
  // The last position of the present lap.
  [[nodiscard]] std::uint64_t end_of_lap() const { return address_of(lap_); }
  // The sequence number of the record at a position of the present lap.
  sequence_number sequence_at(std::uint64_t position);

  // For a stopped thread.
  // Takes `position` for that of the next free record, or marks a gap if it can't be.
  void settle(std::uint64_t position);
  // The record that is written but does not count yet; null if the lap is over.
  [[nodiscard]] raw_record* pending() const;
  // At the end of a lap: whether all the branches of its second half were in that code.
  [[nodiscard]] bool has_spent_half_a_lap_in(address_range code) const;
  // Makes room, which may inject system calls, and returns the position to go on from.
  std::uint64_t prepare(traced_thread& thread);
  // Moves to a track now, since a seccomp filter is about to forbid that.
  void take_track(traced_thread& thread);
  // Goes back to the slot.
  void leave_track();

  std::uint64_t size() override;
  void drain() override;
  void read(std::uint64_t first, std::span<record> out) override;
  // Gives the sink what it can without touching what the thread is writing.
  void feed_sink();

 private:
  // Of a record, from the start of the present lap. In a ring, those of earlier laps are negative.
  using index = std::int64_t;

  [[nodiscard]] bool is_ring() const { return track_ != nullptr && wants_ring_; }
  [[nodiscard]] std::uint64_t address_of(index at) const;
  [[nodiscard]] raw_record* record_at(index at) const;
  bool advance_to(std::uint64_t position);
  void run_on(shared<raw_record> records, index capacity);
  void run_in_slot();
  void start_lap(traced_thread& thread);
  // Moves all that the thread has written, and that anybody can want, to `copied_`.
  void copy_out();
  // As edge_table::expand().
  std::size_t expand(std::span<const raw_record> raw, record* out) const;
  void drain_copied();
  void drop_copied(std::size_t count);

  arena& memory_;
  shared<thread_slot> slot_;
  track* track_ = nullptr;
  const edge_table& edges_;
  switch_placer* switches_ = nullptr;
  record_log& log_;
  index kept_;         // How many of the newest records anybody can want.
  index longest_lap_;  // The tracer must hear of the thread this often.
  bool wants_ring_;
  std::uint64_t laps_ = 0;

  // A lap ends where the records do. It may run through them several times, or begin within them.
  shared<raw_record> records_;
  index capacity_ = 0;
  index lap_ = 0;

  // The backlog is the dropped records, then the copied ones, then [taken_, written_).
  std::uint64_t dropped_ = 0;
  std::vector<raw_record> copied_;
  index taken_ = 0;
  index written_ = 0;
};

}  // namespace bts::translate
