// SPDX-License-Identifier: MIT
// When a thread did what it did. docs/time.md says where the times come from.
//
// Records have no times of their own. Between them lie *marks*, which take no sequence numbers, and
// a record's time is interpolated between the marks on either side. All times are CLOCK_MONOTONIC
// in nanoseconds, so those of different threads and processes can be compared.
//
// The structures here are plain values that will not grow. New facts come as new methods.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <bts/export.h>
#include <bts/trace.hpp>

namespace bts {

// Stands for a bound that is not known.
inline constexpr std::uint64_t end_of_time = std::numeric_limits<std::uint64_t>::max();
inline constexpr sequence_range all_sequences{0, std::numeric_limits<sequence_number>::max()};

// What a thread does from one mark to the next. All but `running` are waiting, and take no branch.
enum class activity : std::uint8_t {
  running,
  system_call,  // Asleep or at work in the kernel.
  stopped,      // For its tracer, a debugger or job control. A signal is delivered from a stop.
  stalled,      // Seen not to move: it had no CPU, or met a page fault or a long `rep` instruction.
};

// At some instant from `time_ns` to `time_ns + slack_ns`, the thread had made record
// `sequence - 1` and not yet record `sequence`. Within a thread, neither field ever goes backwards.
struct time_mark {
  sequence_number sequence = 0;
  std::uint64_t time_ns = 0;
  activity then = activity::running;
  bool is_at_branch = false;  // Record `sequence - 1` was made at that very instant.
  std::uint32_t slack_ns = 0;
  friend bool operator==(const time_mark&, const time_mark&) = default;
};

struct timed_syscall {
  sequence_number sequence = 0;  // It came after record `sequence - 1`.
  std::uint64_t start_ns = 0;
  std::uint64_t end_ns = 0;  // If it has not returned: the last time that it was known not to have.
  int number = 0;            // <bts/system_calls.hpp> has its name.
  bool is_32_bit = false;    // Whether `number` is from the 32-bit table.
  // False for the call in progress at a snapshot, a detach or the thread's end.
  bool has_returned = true;
  // The errno negated, for a failure. -512 to -516 say that a signal or a stop cut the call short:
  // the program then sees EINTR, or the call is made again.
  std::int64_t result = 0;
  std::array<std::uint64_t, 6> arguments{};
  friend bool operator==(const timed_syscall&, const timed_syscall&) = default;
};

// An estimate, and the bounds within which the truth certainly lies.
struct moment {
  std::uint64_t ns = 0;
  std::uint64_t earliest_ns = 0;
  std::uint64_t latest_ns = end_of_time;
  // Whether this certainly came before `other`, which may be of another thread.
  [[nodiscard]] bool precedes(const moment& other) const { return latest_ns < other.earliest_ns; }
  friend bool operator==(const moment&, const moment&) = default;
};

// Time, by activity.
struct time_spent {
  std::uint64_t running_ns = 0;
  std::uint64_t system_call_ns = 0;
  std::uint64_t stopped_ns = 0;
  std::uint64_t stalled_ns = 0;

  [[nodiscard]] std::uint64_t waiting_ns() const {
    return system_call_ns + stopped_ns + stalled_ns;
  }
  [[nodiscard]] std::uint64_t total_ns() const { return running_ns + waiting_ns(); }
  time_spent& operator+=(const time_spent& more) {
    running_ns += more.running_ns;
    system_call_ns += more.system_call_ns;
    stopped_ns += more.stopped_ns;
    stalled_ns += more.stalled_ns;
    return *this;
  }
  friend time_spent operator-(const time_spent& later, const time_spent& earlier) {
    return {later.running_ns - earlier.running_ns, later.system_call_ns - earlier.system_call_ns,
            later.stopped_ns - earlier.stopped_ns, later.stalled_ns - earlier.stalled_ns};
  }
  friend bool operator==(const time_spent&, const time_spent&) = default;
};

class time_blocks;

// The marks and system calls that a thread had when this was taken. It may outlive its trace.
//
// Marks are fetched in batches, so a question about a sequence number near the last one takes a few
// nanoseconds, in either direction, and any other takes a search. Copies share that cache: use them
// from one thread at a time.
class BTS_API thread_times {
 public:
  thread_times() = default;
  // For a trace that is made by hand; see with_times(). Each call adds the marks of its own start
  // and end. The order does not matter, and a time that would go backwards is raised.
  explicit thread_times(std::span<const time_mark> marks,
                        std::span<const timed_syscall> calls = {});
  // For the library.
  explicit thread_times(std::shared_ptr<const time_blocks> blocks);
  [[nodiscard]] std::shared_ptr<const time_blocks> blocks() const;

  // If so, every answer below is a default value.
  [[nodiscard]] bool empty() const;
  // Of the first mark, which may lie before the oldest record; and of the last, which is when the
  // thread ended, or when the snapshot was taken.
  [[nodiscard]] std::uint64_t begin_ns() const;
  [[nodiscard]] std::uint64_t end_ns() const;

  // When a record was made. Estimates never go backwards. Beyond the newest record it is end_ns().
  [[nodiscard]] moment time_of(sequence_number record) const;
  // When an event with this sequence number happened, between two records.
  [[nodiscard]] moment time_of_event(sequence_number sequence) const;
  // How many records the thread had made by then, as time_of() estimates it: the first record whose
  // time is later.
  [[nodiscard]] sequence_number sequence_at(std::uint64_t time_ns) const;

  // How the thread had spent its time up to time_of(record), counted from some earlier instant.
  // Subtract two of these for a straight line or a call.
  [[nodiscard]] time_spent spent_until(sequence_number record) const;

  // Those whose `sequence` is at least `range.oldest` and less than `range.total`, oldest first.
  // A whole run can have very many, so ask for a part at a time.
  [[nodiscard]] std::vector<time_mark> marks(sequence_range range = all_sequences) const;
  [[nodiscard]] std::vector<timed_syscall> system_calls(sequence_range range = all_sequences) const;
  // The last system call, if the thread was still in it at end_ns().
  [[nodiscard]] std::optional<timed_syscall> unfinished_call() const;

 private:
  class reader;
  std::shared_ptr<reader> reader_;
};

// `source` is a session, a trace file, or the result of trace_at_fault() or with_times(). The
// result is empty for any other, for an unknown thread, and for a file from before there were
// marks.
BTS_API thread_times times_of(const trace& source, thread_id thread);

// `source`, which must outlive the result, with other times for some of its threads. A trace_writer
// saves them with the rest.
BTS_API std::unique_ptr<trace> with_times(const trace& source,
                                          const std::map<thread_id, thread_times>& times);

// The enumerator's name.
BTS_API std::string_view name(activity doing);

}  // namespace bts
