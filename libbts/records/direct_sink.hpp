// SPDX-License-Identifier: MIT
// What the writer of files takes from a session beyond what any sink does.
#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include <bts/trace.hpp>

namespace bts {

struct time_block;

// Records that are not spelled out. A run has billions, but few distinct ones.
struct keyed_records {
  std::span<const std::uint64_t> keys;  // Oldest first.
  // Under one dictionary, a key that stands for a branch always stands for the same.
  std::uint64_t dictionary = 0;
  // Of a key that stands for anything else, this is asked once for each occurrence.
  std::function<record(std::uint64_t)> meaning;
};

// `trace_sink` is released and can't get another virtual function. So the one kind of sink that has
// these says here how to recognise it.
struct direct_sink {
  // Takes each block of a thread, in order, while the thread is being recorded.
  std::function<void(thread_id, const time_block&)> on_times;
  // In place of trace_sink::on_records().
  std::function<void(thread_id, sequence_number first, const keyed_records&)> on_keys;

  // Both are empty for any other kind of sink, and for null.
  static direct_sink of(trace_sink* sink);
  static void set_finder(direct_sink (*finder)(trace_sink& sink));
};

}  // namespace bts
