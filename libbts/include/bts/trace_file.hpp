// SPDX-License-Identifier: MIT
// Traces on disk. docs/file-format.md describes the format.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <bts/error.hpp>
#include <bts/export.h>
#include <bts/trace.hpp>

namespace bts {

class trace_file;
namespace file {
class chunk_reader;
}

enum class run_end : std::uint8_t {
  unknown,   // The file stops before it says.
  exited,    // See run_info::wait_status, which may name a signal.
  detached,  // The recording ended, and the program ran on.
  snapshot,  // The recording and the program both went on.
};

// What a file says of the run as a whole.
struct run_info {
  std::vector<std::string> command;
  source_kind source = source_kind::automatic;
  pid_t pid = 0;  // The process that was launched or attached to.
  run_end end = run_end::unknown;
  int wait_status = 0;                // Of `pid`, as from waitpid, if it exited.
  std::vector<std::string> failures;  // What the recorder could not trace.
  friend bool operator==(const run_info&, const run_info&) = default;
};

// Writes a trace file front to back, so the target may be a pipe or a device.
//
// The calls that return nothing remember the first failure: status() tells of it, and from then
// on they do nothing. Memory does not grow with the number of records or of ended threads. Use a
// writer from one thread at a time.
class BTS_API trace_writer final : public trace_sink {
 public:
  // Fails with permission_denied, not_found or system if `path` can't be written. A new file has
  // mode 0600. Whatever is at `path` stays as it is until publish() or finish().
  static result<trace_writer> create(const std::string& path);

  trace_writer(trace_writer&&) noexcept;
  trace_writer& operator=(trace_writer&&) noexcept;
  // Leaves nothing behind, unless the file was published.
  ~trace_writer() override;

  // Give each record once: through these three, or through save().
  void on_thread(const thread_info& thread) override;
  void on_records(thread_id thread, sequence_number first,
                  std::span<const record> oldest_first) override;
  void on_event(thread_id thread, const event& happened) override;

  // Writes the records, events and evidence of every thread of `source`, or of one.
  void save(const trace& source);
  void save(const trace& source, const thread_info& thread);
  // A sink is not given what <bts/evidence.hpp> offers. If this writer is the sink of `source`,
  // call this when a thread has ended, and for the live ones after session::checkpoint(). A later
  // call replaces what an earlier one wrote.
  void save_evidence(const trace& source, thread_id thread);

  // For these two, a later call replaces what an earlier one said.
  void describe(const run_info& run);
  void add_jit_map(pid_t pid, std::string_view contents);
  // Stores a binary or a debug file. <bts/pack.hpp> chooses the files and their keys.
  void add_file(std::string_view key, std::span<const std::uint8_t> contents);
  // Writes all of `source` that is not damaged, with what this version does not understand. It must
  // be the first call, and only describe(), add_jit_map() and add_file() may add to it.
  void copy(const trace_file& source);

  // The next three fail as status() says, also for a failure of an earlier call.

  // Puts the file at its path now, so that what has been written survives the writer's death.
  result<void> publish();
  // Makes what has been written so far a whole trace. Writing may go on afterwards: until the next
  // checkpoint, readers see this one.
  result<void> checkpoint();
  // checkpoint(), publish() and close. After a failure, an unpublished file leaves whatever is at
  // the path alone, and a published one holds the chunks that were written whole.
  result<void> finish();
  // A second writer for the same path that starts with all that this one was given: for a snapshot
  // that later writing leaves alone. unsupported once published, and for a pipe or a device; also
  // fails as status() says, or if the copy can't be written.
  result<trace_writer> duplicate();
  // The same for another path. That works also once a regular file is published.
  result<trace_writer> duplicate(const std::string& path);

  // The first failure: `system`, permission_denied, not_found or busy, with the errno of the write;
  // or invalid_argument if a thread's records went backwards, a thread was saved twice, an event
  // was too large to store, or something came after finish().
  [[nodiscard]] result<void> status() const;
  [[nodiscard]] std::uint64_t records_written() const;
  [[nodiscard]] std::uint64_t bytes_written() const;

 private:
  class BTS_LOCAL implementation;
  explicit trace_writer(std::unique_ptr<implementation> state);
  std::unique_ptr<implementation> state_;
};

// Reads a trace file, which it does not trust. A truncated or damaged one gives every whole
// chunk: records that are missing between others read as gap_reason::damaged_file.
//
// Reading fills caches that a file and its histories share: use them from one thread at a time.
class BTS_API trace_file final : public trace {
 public:
  // Fails with not_found, permission_denied or system if `path` can't be read, with bad_format
  // if it is no regular file or no trace, and with unsupported if its version is a later one.
  static result<trace_file> open(const std::string& path);

  trace_file(trace_file&&) noexcept;
  trace_file& operator=(trace_file&&) noexcept;
  ~trace_file() override;

  [[nodiscard]] std::vector<thread_info> threads() const override;
  [[nodiscard]] history records(thread_id thread) const override;
  // Valid for as long as the file object is.
  [[nodiscard]] std::span<const event> events(thread_id thread) const override;

  [[nodiscard]] const run_info& run() const;
  // The copy of /tmp/perf-PID.map; empty if there is none.
  [[nodiscard]] std::string_view jit_map(pid_t pid) const;
  [[nodiscard]] const std::map<pid_t, std::string>& jit_maps() const;
  // What trace_writer::add_file() stored under `key`; nothing if that is missing or damaged.
  [[nodiscard]] std::optional<bytes> packed_file(std::string_view key) const;

  // What is damaged or missing, a sentence each. A chunk of records is checked when it is first
  // read, so ask after reading.
  [[nodiscard]] std::vector<std::string> damage() const;

 private:
  class BTS_LOCAL implementation;
  friend class trace_writer;
  explicit trace_file(std::unique_ptr<implementation> state);
  [[nodiscard]] BTS_LOCAL file::chunk_reader& chunks() const;
  std::unique_ptr<implementation> state_;
};

}  // namespace bts
