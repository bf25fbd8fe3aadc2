// SPDX-License-Identifier: MIT
#pragma once

#include "sources/step/record_log.hpp"
#include "sources/translate/arena.hpp"
#include "sources/translate/edge_table.hpp"

namespace bts::translate {

// A thread's slot in the arena: its control block, and the buffer that it logs branches into.
//
// The thread fills the buffer up to the guard page and waits there, so it never overtakes a
// reader. The newest records are then set aside, still raw; few are ever expanded. The program
// can write all of this memory, so each value is copied, then checked.
class thread_buffer final : public backlog {
 public:
  thread_buffer(arena& memory, thread_slot slot, const edge_table& edges, record_log& log,
                const session_options& options);
  thread_buffer(const thread_buffer&) = delete;
  thread_buffer& operator=(const thread_buffer&) = delete;
  ~thread_buffer() override;

  [[nodiscard]] std::uint64_t control_address() const { return slot_.address; }
  [[nodiscard]] control_block& control() const {
    return *reinterpret_cast<control_block*>(slot_.data);
  }

  // For a stopped thread.

  // Takes `position` for that of the next free record, or marks a gap if it can't be.
  void settle(std::uint64_t position);
  // The record that is written but does not count yet; null if the buffer is full.
  [[nodiscard]] raw_record* pending() const;
  // Makes room, and returns the position to go on from.
  std::uint64_t prepare();

  std::uint64_t size() override;
  void drain() override;
  void read(std::uint64_t first, std::span<record> out) override;
  // The part of drain() that does not touch what the thread is writing.
  void drain_copied();

 private:
  [[nodiscard]] std::uint64_t address_of(std::uint64_t index) const;
  [[nodiscard]] raw_record* records() const;
  bool advance_to(std::uint64_t position);
  void start_lap();
  // Moves all that the thread has written, and that anybody can want, to `copied_`.
  void copy_out();

  arena& memory_;
  thread_slot slot_;
  const edge_table& edges_;
  record_log& log_;
  std::uint64_t kept_;  // How many of the newest records anybody can want.

  // A lap is the end of the buffer; laps grow, so that idle threads take little memory.
  std::uint64_t lap_;
  std::uint64_t longest_lap_;
  std::uint64_t growth_ = 0;
  // Records [taken_, written_) of the buffer are in the backlog, after those below.
  std::uint64_t taken_;
  std::uint64_t written_;
  std::uint64_t dropped_ = 0;
  std::vector<raw_record> copied_;
  // The end of a long lap needs no copy: the thread overwrites it only after it has logged enough
  // newer records.
  std::uint64_t left_in_place_ = 0;
};

}  // namespace bts::translate
