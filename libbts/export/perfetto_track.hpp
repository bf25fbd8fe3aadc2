// SPDX-License-Identifier: MIT
// What one thread has to show on a timeline, whatever is done with it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "export/export_job.hpp"

namespace bts::exporting {

// Times are in nanoseconds or, for a trace without marks, in records from the thread's oldest.
struct track_slice {
  const std::string* name = nullptr;  // As JSON.
  std::uint64_t start = 0;
  bool is_system_call = false;
};

// Slices nest. Their ends and the instants come in the order of time.
class track_observer {
 public:
  virtual ~track_observer() = default;
  // The last of `open` ends. `more` is further members of its event, each with a comma before it.
  virtual void on_slice(std::span<const track_slice> open, std::uint64_t end,
                        std::string_view more) = 0;
  virtual void on_instant(const std::string& name, std::uint64_t time) = 0;
  // From the schedule records. These come last, and cut across the slices.
  virtual void on_absence(std::uint64_t start, std::uint64_t end) = 0;
};

class track_reader {
 public:
  // Calls below `max_depth` are left out.
  track_reader(export_job& job, bool has_times, std::uint64_t max_depth)
      : job_(job), has_times_(has_times), max_depth_(max_depth) {}

  void read(thread_id thread, track_observer& observer);
  [[nodiscard]] bool has_cut_depth() const { return has_cut_depth_; }

 private:
  class walker;

  export_job& job_;
  bool has_times_;
  std::uint64_t max_depth_;
  bool has_cut_depth_ = false;
  std::unordered_map<const std::string*, std::string> call_names_;  // By their labels.
  std::unordered_map<std::int64_t, std::string> system_call_names_;
};

}  // namespace bts::exporting
