// SPDX-License-Identifier: MIT
// The ptrace_bts module's requests as typed calls, for a tracer that does its own ptrace work.
// bts::session needs none of this. The contract behind each call is in ptrace_bts(2).
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/history.hpp>
#include <bts/source.hpp>

struct ptrace_bts_record;  // In <ptrace_bts.h>.

namespace bts {

struct ring_config {
  std::uint64_t records = 65536;  // The capacity. A different one resizes the ring.
  bool branches = true;
  bool schedule = false;
  int stop_signal = 0;  // Stop the thread with this before a record is overwritten; 0: never.
  source_kind source = source_kind::automatic;  // Or hardware, or trap.
  friend bool operator==(const ring_config&, const ring_config&) = default;
};

// In all but the first the ring is frozen. After `resized`, open the new one.
enum class ring_status { live, exited, detached, resized };

struct ring_state {
  ring_status status = ring_status::live;
  sequence_range held;
  std::uint64_t lost = 0;  // Records that left the ring neither drained nor cleared.
  std::uint64_t branches = 0;
  std::uint64_t cpu_time_ns = 0;
  std::uint64_t context_switches = 0;
};

// A ring, mapped read-only. It can be read from any thread with no system call, while the traced
// thread runs and after it has ended. Copies share the mapping, and so do its histories.
class BTS_API mapped_ring {
 public:
  [[nodiscard]] ring_state state() const;
  // A record that leaves the ring before it is fetched reads as a gap, never as a wrong record.
  [[nodiscard]] history records() const;
  // Fills `out`, oldest first, from `first` on. A record that the ring does not hold is a gap.
  void read(sequence_number first, std::span<record> out) const;
  // The ring itself, for a reader that copies nothing: record `n` is in slot `n % size()`. What was
  // read there is good if state(), called afterwards, still holds it.
  [[nodiscard]] std::span<const ptrace_bts_record> slots() const;

  // Readable at each watermark, and once when the ring freezes. It stays this object's.
  [[nodiscard]] int descriptor() const;
  // Ends the readiness. Returns nothing if there was none. Never blocks.
  [[nodiscard]] std::optional<ring_status> take_notice() const;
  // For a reader that does not poll. The mapping stays, and descriptor() is -1 from then on.
  void close_descriptor();

 private:
  friend class kernel_ring;
  class BTS_LOCAL mapping;
  explicit mapped_ring(std::shared_ptr<mapping> shared) : mapping_(std::move(shared)) {}
  std::shared_ptr<mapping> mapping_;
};

// Names the ring of a thread that the calling thread traces. It owns nothing.
//
// Every call fails with `unsupported` if the module is not loaded, with `not_stopped` unless the
// thread is in a ptrace stop, and, but for configure() and release(), with `not_found` if it has
// no ring. A record of a type that this library does not know reads as a gap.
class BTS_API kernel_ring {
 public:
  explicit kernel_ring(pid_t tid) : tid_(tid) {}

  // Keeps the records. Fails, changing nothing, with invalid_argument, with limit_exceeded, or
  // with unsupported or busy if the source can't be had.
  [[nodiscard]] result<void> configure(const ring_config& config) const;
  // Stops recording and frees the ring.
  [[nodiscard]] result<void> release() const;
  // The source is the one in use.
  [[nodiscard]] result<ring_config> status() const;

  [[nodiscard]] result<std::uint64_t> size() const;
  // Index 0 is the newest. invalid_argument if there is no such record.
  [[nodiscard]] result<record> get(std::uint64_t index) const;
  [[nodiscard]] result<void> clear() const;
  // Empties the ring. The oldest record comes first.
  [[nodiscard]] result<std::vector<record>> drain() const;

  [[nodiscard]] result<sequence_range> held() const;
  // Copies records `end - 1`, `end - 2` and so on, as far as `out` and the ring reach, and returns
  // which those were. It consumes nothing.
  [[nodiscard]] result<sequence_range> read(sequence_number end, std::span<record> out) const;
  // Fetches in batches with read(). What is fetched while the thread is not stopped reads as gaps.
  [[nodiscard]] result<history> records() const;

  // `watermark` counts records, and 0 stands for none. invalid_argument if it exceeds the
  // capacity; limit_exceeded if the process has no descriptor or address space to spare.
  [[nodiscard]] result<mapped_ring> open(std::uint64_t watermark = 0) const;

  // Whether the thread's present stop is the one that ring_config::stop_signal asks for.
  [[nodiscard]] bool stopped_for_room() const;

 private:
  pid_t tid_;
};

}  // namespace bts
