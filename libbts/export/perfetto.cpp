// SPDX-License-Identifier: MIT
// Chrome's trace events, which Perfetto reads: a slice for each call and system call. The clock is
// CLOCK_MONOTONIC or, for a trace without time marks, one microsecond for each record of a thread.
//
// A trace holds a call in a fraction of a byte, and a slice takes over a hundred. So the slices are
// first measured, and where they would be too many, the shortest are left out.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <optional>
#include <unordered_set>
#include <vector>

#include <bts/durations.hpp>
#include <bts/escape.hpp>

#include "export/export_job.hpp"
#include "export/perfetto_track.hpp"
#include "support/errors.hpp"

namespace bts::exporting {
namespace {

constexpr std::string_view absence_name = R"("off CPU")";
constexpr std::string_view system_call_category = R"(,"cat":"syscall")";

// What is to be written. Slices are cut off at both ends of the period.
struct slice_choice {
  bool has_times = false;
  std::uint64_t from = 0;
  std::uint64_t to = UINT64_MAX;
  std::uint64_t least_duration = 0;

  // Of the part within the period; nothing if the slice is to be left out.
  [[nodiscard]] std::optional<std::uint64_t> duration(std::uint64_t start,
                                                      std::uint64_t end) const {
    if (end < from || start > to) return std::nullopt;
    const std::uint64_t inside = std::min(end, to) - std::max(start, from);
    return inside >= least_duration ? std::optional(inside) : std::nullopt;
  }
};

// Adds up the room that slices would take, by their duration.
class slice_measure final : public track_observer {
 public:
  explicit slice_measure(const slice_choice& choice)
      : choice_(choice), event_size_(choice.has_times ? 74 : 64) {}

  void on_slice(std::span<const track_slice> open, std::uint64_t end,
                std::string_view more) override {
    const track_slice& slice = open.back();
    const std::size_t category = slice.is_system_call ? system_call_category.size() : 0;
    add(slice.start, end, 2 * (event_size_ + slice.name->size() + category) + more.size());
  }
  void on_instant(const std::string& name, std::uint64_t time) override {
    if (time >= choice_.from && time <= choice_.to) instants_size_ += event_size_ + name.size() + 8;
  }
  void on_absence(std::uint64_t start, std::uint64_t end) override {
    add(start, end, 2 * (event_size_ + absence_name.size()));
  }

  [[nodiscard]] std::uint64_t whole_size() const {
    return std::accumulate(sizes_.begin(), sizes_.end(), instants_size_);
  }
  // The least duration from which on the slices fit. Instants are all kept, but can't take more
  // than half the room from the slices.
  [[nodiscard]] std::uint64_t least_duration(std::uint64_t max_bytes) const {
    const std::uint64_t room = max_bytes - std::min(instants_size_, max_bytes / 2);
    std::uint64_t size = whole_size() - instants_size_;
    std::size_t first_kept = 0;
    while (size > room) size -= sizes_[first_kept++];
    return shortest_in(first_kept);
  }

 private:
  void add(std::uint64_t start, std::uint64_t end, std::size_t size) {
    if (const auto duration = choice_.duration(start, end)) sizes_[class_of(*duration)] += size;
  }

  // Durations that agree in their highest six bits form a class. Classes are numbered in order.
  static constexpr std::size_t classes_per_doubling = 32;
  static std::size_t class_of(std::uint64_t duration) {
    const std::size_t shift = std::bit_width(duration / (2 * classes_per_doubling));
    return shift * classes_per_doubling + (duration >> shift);
  }
  static std::uint64_t shortest_in(std::size_t number) {
    const std::size_t shift = std::max<std::size_t>(number / classes_per_doubling, 1) - 1;
    return (number - shift * classes_per_doubling) << shift;
  }

  slice_choice choice_;
  std::size_t event_size_;  // At most, as a rule, and without the name.
  std::uint64_t instants_size_ = 0;
  std::array<std::uint64_t, 64 * classes_per_doubling> sizes_{};
};

// Threads may share an id: the kernel reuses them, and one that calls exec takes its leader's.
class track_numbers {
 public:
  std::int64_t take(pid_t tid) { return taken_.insert(tid).second ? tid : take_spare(); }
  std::int64_t take_spare() { return spare_++; }

 private:
  std::unordered_set<pid_t> taken_;
  std::int64_t spare_ = std::int64_t{1} << 22;  // Linux's PID_MAX_LIMIT.
};

// In microseconds.
std::string stamp_text(std::uint64_t time, bool has_times) {
  return has_times ? fmt::format("{}.{:03}", time / 1000, time % 1000) : std::to_string(time);
}

// Writes the events of one thread, in order of time.
class slice_writer final : public track_observer {
 public:
  slice_writer(export_job& job, const slice_choice& choice, const thread_info& thread,
               track_numbers& tracks)
      : job_(job),
        choice_(choice),
        thread_(thread),
        tracks_(tracks),
        track_(tracks.take(thread.tid)) {
    if (track_ == thread.pid) write_name(track_, "process_name", thread.name);
    write_name(
        track_, "thread_name",
        track_ == thread.tid ? thread.name : fmt::format("{} (tid {})", thread.name, thread.tid));
  }

  // Whether a slice is long enough shows only at its end, so its start is written no sooner. By
  // then the slices around it are long enough too.
  void on_slice(std::span<const track_slice> open, std::uint64_t end,
                std::string_view more) override {
    if (!choice_.duration(open.back().start, end) || job_.failed()) return;
    for (; begun_ < open.size(); ++begun_) write_edge('B', open[begun_].start, open[begun_], "");
    write_edge('E', end, open.back(), more);
    --begun_;
  }

  // So these wait too, for the starts that come before them.
  void on_instant(const std::string& name, std::uint64_t time) override {
    if (time >= choice_.from && time <= choice_.to) instants_.emplace_back(time, name);
  }

  void on_absence(std::uint64_t start, std::uint64_t end) override {
    if (!choice_.duration(start, end)) return;
    if (!absence_track_) {
      absence_track_ = tracks_.take_spare();
      write_name(*absence_track_, "thread_name",
                 fmt::format("{} (tid {}) off CPU", thread_.name, thread_.tid));
    }
    write_event('B', *absence_track_, start, absence_name, "");
    write_event('E', *absence_track_, end, absence_name, "");
  }

  void write_instants_before(std::uint64_t time) {
    for (; next_instant_ < instants_.size() && instants_[next_instant_].first < time;
         ++next_instant_)
      write_event('i', track_, instants_[next_instant_].first, instants_[next_instant_].second,
                  R"(,"s":"t")");
  }

 private:
  void write_event(char phase, std::int64_t track, std::uint64_t time, std::string_view name,
                   std::string_view more, std::string_view category = {}) {
    job_.print(
        ",\n"
        R"({{"ph":"{}","pid":{},"tid":{},"ts":{},"name":{}{}{}}})",
        phase, thread_.pid, track,
        stamp_text(std::clamp(time, choice_.from, choice_.to), choice_.has_times), name, category,
        more);
  }

  void write_edge(char phase, std::uint64_t time, const track_slice& slice, std::string_view more) {
    write_instants_before(time);
    write_event(phase, track_, time, *slice.name, more,
                slice.is_system_call ? system_call_category : "");
  }

  void write_name(std::int64_t track, std::string_view what, std::string_view name) {
    write_event('M', track, 0, json_string(what), R"(,"args":{"name":)" + json_string(name) + "}");
  }

  export_job& job_;
  const slice_choice& choice_;
  const thread_info& thread_;
  track_numbers& tracks_;
  std::int64_t track_;
  std::optional<std::int64_t> absence_track_;
  std::size_t begun_ = 0;  // How many of the open slices have had their start written.
  std::vector<std::pair<std::uint64_t, std::string>> instants_;
  std::size_t next_instant_ = 0;
};

std::string seconds_text(std::uint64_t ns) {
  return fmt::format("{:.6f} s", static_cast<double>(ns) / 1e9);
}

std::string loss_text(const slice_choice& choice) {
  if (!choice.has_times)
    return fmt::format("calls of fewer than {} records are left out", choice.least_duration);
  return fmt::format("calls shorter than {} us are left out",
                     stamp_text(choice.least_duration, true));
}

result<slice_choice> choose_period(const trace& source, const export_limits& limits) {
  const std::optional<std::uint64_t> origin = first_time(source);
  if (!origin) {
    if (limits.from_ns == 0 && limits.to_ns == 0 && limits.least_duration_ns == 0)
      return slice_choice{};
    return make_error(error_code::not_found,
                      "the trace has no time marks, which a time range and a least duration need");
  }
  std::uint64_t length = 0;
  for (const thread_info& thread : source.threads())
    length = std::max(length, std::max(times_of(source, thread.id).end_ns(), *origin) - *origin);
  if (limits.to_ns != 0 && limits.to_ns <= limits.from_ns)
    return make_error(error_code::invalid_argument, "the time range ends before it begins");
  if (limits.from_ns > length)
    return make_error(error_code::not_found, "the time range begins after the trace has ended",
                      "times count from its start, and it is " + seconds_text(length) + " long");
  return slice_choice{
      true, *origin + limits.from_ns,
      limits.to_ns == 0 || limits.to_ns > length ? UINT64_MAX : *origin + limits.to_ns,
      limits.least_duration_ns};
}

// On a real clock, there is no place for a thread that has no marks.
std::vector<thread_info> choose_tracks(export_job& job, bool has_times) {
  std::vector<thread_info> threads = job.options.threads;
  std::size_t with_records = 0;
  std::erase_if(threads, [&](const thread_info& thread) {
    if (!has_times || !times_of(job.code.source(), thread.id).empty()) return false;
    with_records += job.code.source().records(thread.id).empty() ? 0 : 1;
    return true;
  });
  if (with_records > 0)
    job.summary.warnings.push_back(
        fmt::format("{} of the threads have no time marks, and are left out", with_records));
  return threads;
}

std::string clock_text(export_job& job, bool has_times) {
  if (!has_times) return "synthetic clock: 1 us is 1 record of the thread";
  std::uint64_t longest = 0;
  for (const thread_info& thread : job.options.threads)
    longest = std::max(longest, longest_unmarked_ns(job.code.source(), thread.id));
  return fmt::format(
      "CLOCK_MONOTONIC; times between marks are interpolated, and off by {} us at most",
      stamp_text(longest, true));
}

}  // namespace

result<void> write_perfetto(export_job& job, const export_limits& limits) {
  slice_choice choice = BTS_TRY(choose_period(job.code.source(), limits));
  job.count();  // For its warning.
  const std::vector<thread_info> threads = choose_tracks(job, choice.has_times);
  track_reader reader(job, choice.has_times, limits.max_depth == 0 ? UINT64_MAX : limits.max_depth);
  if (job.max_bytes != UINT64_MAX) {
    slice_measure measure(choice);
    for (const thread_info& thread : threads) reader.read(thread.id, measure);
    if (const auto least = measure.least_duration(job.max_bytes); least > choice.least_duration) {
      choice.least_duration = least;
      job.warn_of_size(measure.whole_size(), loss_text(choice));
    }
  }

  const std::string clock = clock_text(job, choice.has_times);
  job.print(R"({{"otherData":{{"clock":"{}"}},"displayTimeUnit":"ns","traceEvents":[)", clock);
  // Viewers don't show otherData, but do show marks.
  const auto note = [&](std::string_view separator, std::string_view text) {
    job.print(R"({0}{{"ph":"i","pid":{1},"tid":{1},"ts":{2},"s":"g","name":"{3}"}})", separator,
              threads.empty() ? 0 : threads.front().pid, stamp_text(choice.from, choice.has_times),
              text);
  };
  note("\n", clock);
  if (choice.least_duration > 0) note(",\n", loss_text(choice));
  if (limits.from_ns != 0)
    note(",\n", "the first " + seconds_text(limits.from_ns) + " are left out");
  if (choice.to != UINT64_MAX)
    note(",\n", "all after " + seconds_text(limits.to_ns) + " is left out");

  track_numbers tracks;
  for (const thread_info& thread : threads) {
    slice_writer writer(job, choice, thread, tracks);
    reader.read(thread.id, writer);
    writer.write_instants_before(UINT64_MAX);
  }
  if (reader.has_cut_depth())
    note(",\n", fmt::format("calls below level {} are left out", limits.max_depth));
  job.print("\n]}}\n");
  return {};
}

}  // namespace bts::exporting
