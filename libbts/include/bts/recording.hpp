// SPDX-License-Identifier: MIT
// What a session is to record, and what it tells its caller meanwhile.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <bts/trace.hpp>

namespace bts {

inline constexpr std::uint64_t max_ring_records = std::uint64_t{1} << 28;

// Something that the user should be told: which source was taken and why, or a loss.
struct notice {
  enum class level { information, warning, failure };  // failure: part of the run is not traced.
  level severity = level::information;
  std::string text;
};

// The code in [start, end) of process `pid` changed. `mapping` is null if none is there now.
struct code_change {
  pid_t pid = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::shared_ptr<const code_mapping> mapping;
};

// Callbacks run inside the session's calls, and must not call it.
struct session_options {
  source_kind source = source_kind::automatic;
  std::uint64_t ring_records = 65536;  // For each thread: from 1 to max_ring_records.
  bool schedule_records = false;
  std::uint64_t watermark = 0;  // Notify after about this many new records of a thread; 0: never.
  trace_sink* sink = nullptr;   // Gets every record. Must outlive the session.

  // New threads and processes are always followed. These make the caller see them.
  bool stop_at_clone = false;
  bool stop_at_fork = false;
  bool stop_at_exec = false;

  std::uint64_t code_cache_bytes = std::uint64_t{128} << 20;  // `translate`: 64 KiB to 1 GiB.

  std::function<void(const notice&)> on_notice{};
  std::function<void(const code_change&)> on_code_change{};
};

struct thread_counters {
  sequence_number written = 0;
  std::uint64_t lost = 0;  // Overwritten.
  std::uint64_t branches = 0;
  std::uint64_t cpu_time_ns = 0;
  std::uint64_t context_switches = 0;
  std::uint64_t single_steps = 0;  // Instructions that the library ran by single-stepping.
};

}  // namespace bts
