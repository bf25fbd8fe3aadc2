// SPDX-License-Identifier: MIT
// A thread's trace in the form that GDB reads: blocks of straight-line code.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include <bts/error.hpp>
#include <bts/timeline.hpp>
#include <bts/trace.hpp>

namespace bts::gdb {

// GDB measures its buffer in bytes of the processor's records.
inline constexpr std::uint64_t bytes_per_record = 24;

// `end` is the address of the last instruction.
struct block {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  friend bool operator==(const block&, const block&) = default;
};

// GDB has no way to be told of a gap, but it shows one for a block that ends before it begins.
inline constexpr block gap_block{1, 0};

// A point in a thread's trace: before a record, and after so many of the events that precede it.
struct trace_position {
  sequence_number sequence = 0;
  std::size_t events = 0;
  std::optional<std::uint64_t> pc;
  friend bool operator==(const trace_position&, const trace_position&) = default;
};

// Whether the memory that GDB reads holds the code of a block that ran just before record
// `sequence`.
using code_check = std::function<bool(sequence_number sequence, block ran)>;

// The library records all the time. This is the part that `record btrace` has asked for, and how
// much of it GDB has read. Blocks come newest first; `pc` is where the thread stands.
class recording {
 public:
  // From here on. `pc` is not known for a running thread.
  static recording from_now(const trace& source, thread_id thread, std::uint64_t buffer_size,
                            std::optional<std::uint64_t> pc);
  static recording from_thread_start(const trace& source, thread_id thread,
                                     std::uint64_t buffer_size);

  // Blocks that fail the check become gaps, since GDB would make up other instructions for them.
  void check_code_with(code_check is_readable) { is_readable_ = std::move(is_readable); }

  [[nodiscard]] std::uint64_t buffer_size() const { return buffer_size_; }

  std::vector<block> read_all(std::uint64_t pc);
  // Everything, unless nothing has changed since the last read.
  std::vector<block> read_new(std::uint64_t pc);
  // What has happened since the last read; the oldest block begins at 0. Fails if that can't be
  // joined to what GDB has, which makes it start over.
  result<std::vector<block>> read_delta(std::uint64_t pc);

 private:
  recording(const trace& source, thread_id thread, std::uint64_t buffer_size)
      : trace_(&source), thread_(thread), buffer_size_(buffer_size) {}

  [[nodiscard]] trace_position now(std::optional<std::uint64_t> pc) const;
  [[nodiscard]] timeline buffered() const;

  const trace* trace_;
  thread_id thread_;
  std::uint64_t buffer_size_;
  code_check is_readable_;
  trace_position start_;
  std::optional<trace_position> last_read_;
};

}  // namespace bts::gdb
