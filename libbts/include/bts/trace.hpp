// SPDX-License-Identifier: MIT
// What a live session and a trace file have in common.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <bts/event.hpp>
#include <bts/export.h>
#include <bts/history.hpp>
#include <bts/source.hpp>

namespace bts {

// Threads are numbered from 0 as they appear, since the kernel reuses its own ids.
enum class thread_id : std::uint32_t {};

struct thread_info {
  thread_id id{};
  pid_t pid = 0;
  pid_t tid = 0;  // Becomes `pid` if the thread calls exec.
  std::string name;
  source_kind source = source_kind::automatic;
  bool is_32_bit = false;  // At its start; see program_executed.
  bool ended = false;      // It exited or was detached.
};

class BTS_API trace {
 public:
  virtual ~trace();

  // In order of appearance, ended ones included.
  [[nodiscard]] virtual std::vector<thread_info> threads() const = 0;

  // Empty for an unknown thread.
  [[nodiscard]] virtual history records(thread_id thread) const = 0;

  // Oldest first. Code events and program_executed that later records depend on are kept even if
  // they lie before the oldest record. For a session, valid until its next non-const call.
  [[nodiscard]] virtual std::span<const event> events(thread_id thread) const = 0;
};

// Receives a whole run as it happens. The traced threads wait for it, so nothing is lost.
//
// A thread is announced before its records and events, and again when its description changes;
// the last time, `ended` is set. Records arrive in order, and so do events, but an event may
// arrive ahead of records that precede it. A sink must not call the session.
class BTS_API trace_sink {
 public:
  virtual ~trace_sink();
  virtual void on_thread(const thread_info& thread) = 0;
  virtual void on_records(thread_id thread, sequence_number first,
                          std::span<const record> oldest_first) = 0;
  virtual void on_event(thread_id thread, const event& happened) = 0;
};

}  // namespace bts
