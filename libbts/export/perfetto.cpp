// SPDX-License-Identifier: MIT
// Chrome's trace events, which Perfetto reads: a slice for each call. Branches have no time of
// their own, so the clock is synthetic: one microsecond for each record of the thread.
//
// A trace holds a call in a fraction of a byte, and a slice takes over a hundred. So the slices are
// first measured, and where they would be too many, the shortest are left out.
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include <bts/call_stack.hpp>
#include <bts/escape.hpp>
#include <bts/timeline.hpp>

#include "export/export_job.hpp"

namespace bts::exporting {
namespace {

std::string signal_label(int number) {
  const char* abbreviation = sigabbrev_np(number);
  return abbreviation ? std::string("SIG") + abbreviation : "signal " + std::to_string(number);
}

std::string_view arguments_for(frame_end why) {
  if (why == frame_end::unwound) return R"(,"args":{"end":"unwound"})";
  if (why == frame_end::suspended) return R"(,"args":{"end":"suspended"})";
  if (why == frame_end::lost) return R"(,"args":{"end":"lost at a gap or an exec"})";
  return "";
}

// The names of slices, as JSON.
class slice_names {
 public:
  explicit slice_names(export_job& job) : job_(&job) {}

  const std::string& of(const call_frame& frame) {
    const std::string& label = job_->label_of(*frame.entry);
    const auto [known, is_new] = names_.try_emplace(&label);
    if (is_new) known->second = json_string(label);
    return known->second;
  }

 private:
  export_job* job_;
  std::unordered_map<const std::string*, std::string> names_;
};

// Adds up the room that slices would take, by their duration.
class slice_measure final : public call_observer {
 public:
  explicit slice_measure(slice_names& names) : names_(&names) {}

  void on_enter(call_stack /*stack*/, sequence_number now, bool /*resumed*/) override {
    starts_.push_back(now);
  }
  void on_leave(call_stack stack, sequence_number now, frame_end why) override {
    constexpr std::size_t event_size = 64;  // At most, as a rule, and without the name.
    sizes_[class_of(now - starts_.back())] +=
        2 * (event_size + names_->of(stack.back()).size()) + arguments_for(why).size();
    starts_.pop_back();
  }

  [[nodiscard]] std::uint64_t whole_size() const {
    return std::accumulate(sizes_.begin(), sizes_.end(), std::uint64_t{0});
  }
  // The least duration from which on the slices fit.
  [[nodiscard]] std::uint64_t least_duration(std::uint64_t max_bytes) const {
    std::uint64_t size = whole_size();
    std::size_t first_kept = 0;
    while (size > max_bytes) size -= sizes_[first_kept++];
    return shortest_in(first_kept);
  }

 private:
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

  slice_names* names_;
  std::vector<sequence_number> starts_;
  std::array<std::uint64_t, 64 * classes_per_doubling> sizes_{};
};

// Writes the events of one thread, in order of time.
class slice_writer final : public call_observer {
 public:
  // `track` stands for the thread's id.
  slice_writer(export_job& job, slice_names& names, std::uint64_t least_duration,
               const thread_info& thread, std::int64_t track)
      : job_(&job),
        names_(&names),
        least_duration_(least_duration),
        thread_(&thread),
        track_(track) {
    const timeline whole(job.code.source(), thread.id);
    origin_ = whole.range().oldest;
    unmarked_ = whole.slice(whole.range()).events();
  }

  void write() {
    if (track_ == thread_->pid) write_name("process_name", thread_->name);
    write_name("thread_name", track_ == thread_->tid
                                  ? thread_->name
                                  : fmt::format("{} (tid {})", thread_->name, thread_->tid));
    job_->walk(thread_->id, *this);
    mark_events_before(UINT64_MAX);
  }

  void on_enter(call_stack /*stack*/, sequence_number now, bool /*resumed*/) override {
    starts_.push_back(now);
  }

  // Whether a slice is long enough shows only at its end, so its start is written no sooner. By
  // then the slices around it are long enough too.
  void on_leave(call_stack stack, sequence_number now, frame_end why) override {
    if (now - starts_.back() >= least_duration_ && !job_->failed()) {
      for (; begun_ < stack.size(); ++begun_) write_edge('B', starts_[begun_], stack[begun_], "");
      write_edge('E', now, stack.back(), arguments_for(why));
      --begun_;
    }
    starts_.pop_back();
  }

 private:
  void write_event(char phase, sequence_number when, std::string_view name, std::string_view rest) {
    job_->print(
        ",\n"
        R"({{"ph":"{}","pid":{},"tid":{},"ts":{},"name":{}{}}})",
        phase, thread_->pid, track_, when - origin_, name, rest);
  }

  void write_edge(char phase, sequence_number when, const call_frame& frame,
                  std::string_view rest) {
    mark_events_before(when);
    write_event(phase, when, names_->of(frame), rest);
  }

  void write_name(std::string_view what, std::string_view name) {
    write_event('M', origin_, json_string(what), R"(,"args":{"name":)" + json_string(name) + "}");
  }

  void mark_events_before(sequence_number now) {
    for (; !unmarked_.empty() && unmarked_[0].sequence < now; unmarked_ = unmarked_.subspan(1)) {
      const auto& [when, what] = unmarked_[0];
      if (const auto* signal = std::get_if<signal_delivered>(&what))
        write_event('i', when, json_string(signal_label(signal->number)), R"(,"s":"t")");
      if (const auto* executed = std::get_if<program_executed>(&what))
        write_event('i', when, json_string("exec " + executed->path), R"(,"s":"t")");
    }
  }

  export_job* job_;
  slice_names* names_;
  std::uint64_t least_duration_;
  const thread_info* thread_;
  std::int64_t track_;
  sequence_number origin_;
  std::span<const event> unmarked_;
  std::vector<sequence_number> starts_;  // Of the frames on the stack.
  std::size_t begun_ = 0;                // How many of those have had their start written.
};

std::string loss_text(std::uint64_t least_duration) {
  return fmt::format("calls of fewer than {} records are left out", least_duration);
}

std::uint64_t choose_least_duration(export_job& job, slice_names& names) {
  if (job.max_bytes == UINT64_MAX) return 0;
  slice_measure measure(names);
  for (const thread_info& thread : job.options.threads) job.walk(thread.id, measure);
  const std::uint64_t least = measure.least_duration(job.max_bytes);
  if (least > 0) job.warn_of_size(measure.whole_size(), loss_text(least));
  return least;
}

}  // namespace

void write_perfetto(export_job& job) {
  constexpr std::string_view clock = "synthetic clock: 1 us is 1 record of the thread";
  job.count();  // For its warning.
  slice_names names(job);
  const std::uint64_t least_duration = choose_least_duration(job, names);

  const pid_t pid = job.options.threads.empty() ? 0 : job.options.threads.front().pid;
  job.print(R"({{"otherData":{{"clock":"{}"}},"traceEvents":[)"
            "\n",
            clock);
  // Viewers don't show otherData, but do show marks.
  constexpr std::string_view note =
      R"({{"ph":"i","pid":{0},"tid":{0},"ts":0,"s":"g","name":"{1}"}})";
  job.print(note, pid, clock);
  if (least_duration > 0) job.print(",\n{}", fmt::format(note, pid, loss_text(least_duration)));

  // Threads may share an id: the kernel reuses them, and one that calls exec takes its leader's.
  std::int64_t spare_track = std::int64_t{1} << 22;  // Linux's PID_MAX_LIMIT.
  std::unordered_set<std::int64_t> tracks;
  for (const thread_info& thread : job.options.threads) {
    std::int64_t track = thread.tid;
    while (!tracks.insert(track).second) track = spare_track++;
    slice_writer(job, names, least_duration, thread, track).write();
  }
  job.print("\n]}}\n");
}

}  // namespace bts::exporting
