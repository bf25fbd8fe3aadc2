// SPDX-License-Identifier: MIT
// Moves a session's trace into its file, and frees what the session need not hold any longer.
#pragma once

#include <deque>
#include <set>
#include <string>

#include <bts/jit_map.hpp>
#include <bts/pack.hpp>
#include <bts/session.hpp>
#include <bts/trace_file.hpp>

#include "record/console.hpp"

namespace bts::tool {

class trace_keeper {
 public:
  // If `streams`, the writer is the session's sink. Otherwise rings are saved as threads end.
  trace_keeper(trace_writer writer, std::string path, bool streams, console& messages)
      : writer_(std::move(writer)),
        path_(std::move(path)),
        streams_(streams),
        console_(&messages) {}
  trace_keeper(const trace_keeper&) = delete;

  // Sets the sink and the callbacks.
  void connect(session_options& options);
  // The program has started: from here on an older trace may be replaced.
  void begin(const session& traced, std::vector<std::string> command);
  void thread_exited(session& traced, const stop& exit);
  // Notes in the trace why it ends before the program does.
  void cut_short(const error& cause);

  result<void> snapshot(session& traced);
  // Into a file of its own, beside the trace.
  result<void> numbered_snapshot(session& traced, std::uint64_t number);
  // `wait_status` is the program's, unless it runs on.
  result<void> finish(session& traced, std::optional<int> wait_status);

  [[nodiscard]] bool streams() const { return streams_; }
  [[nodiscard]] const trace_writer& writer() const { return writer_; }
  [[nodiscard]] const run_info& run() const { return run_; }
  // Whether any thread has been killed, or has exited with a status other than 0.
  [[nodiscard]] bool has_seen_failure() const { return has_seen_failure_; }
  // Of a process whose end will not be seen.
  void note_crash() { has_seen_failure_ = true; }
  // Whether part of the run could not be traced.
  [[nodiscard]] bool is_incomplete() const { return !run_.failures.empty(); }
  // Of the launched or attached process, once it has ended.
  [[nodiscard]] std::string_view jit_map(pid_t pid) const;

 private:
  void on_notice(const notice& said);
  std::string read_jit_map_of(pid_t pid);
  void save_binaries();
  void save_thread(const session& traced, const thread_info& thread, trace_writer& out) const;
  // After session::checkpoint().
  void save_the_rest(const session& traced, trace_writer& out, const run_info& run);
  result<void> finish_snapshot(const session& traced, trace_writer copy, const std::string& path);
  [[nodiscard]] run_info run_so_far() const;
  void announce(const std::string& verb, const trace_writer& out, const std::string& path);

  trace_writer writer_;
  std::string path_;
  bool streams_;
  console* console_;
  run_info run_;
  bool has_seen_failure_ = false;
  std::set<thread_id> saved_;     // Ended and saved, but kept for the crash report.
  std::deque<thread_id> recent_;  // Those of them that only might be of interest, oldest first.
  binary_keeper binaries_{writer_};
  jit_map_reader jit_maps_;
  std::string first_jit_map_;
};

}  // namespace bts::tool
