// SPDX-License-Identifier: MIT
#include "export/perfetto_track.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include <bts/durations.hpp>
#include <bts/escape.hpp>
#include <bts/system_calls.hpp>
#include <bts/timeline.hpp>

#include "analysis/syscall_cursor.hpp"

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

std::string arguments_for(const timed_syscall& call) {
  std::string text = R"(,"args":{)";
  if (const auto descriptor = descriptor_of(call)) text += fmt::format(R"("fd":{},)", *descriptor);
  if (!call.has_returned) return text + R"("end":"has not returned"})";
  if (was_cut_short(call)) return text + R"("end":"interrupted"})";
  if (const char* error = error_of(call) != 0 ? strerrorname_np(error_of(call)) : nullptr)
    text += fmt::format(R"("errno":"{}",)", error);
  return text + fmt::format(R"("result":{}}})", call.result);
}

}  // namespace

class track_reader::walker final : public call_observer {
 public:
  walker(track_reader& owner, thread_id thread, track_observer& observer)
      : owner_(owner),
        observer_(observer),
        line_(owner.job_.code.source(), thread),
        unmarked_(line_.slice(line_.range()).events()),
        times_(times_of(owner.job_.code.source(), thread)),
        calls_(owner.job_.code.source(), thread, all_sequences) {}

  void on_branch(call_stack /*stack*/, const resolved_branch& taken) override {
    if (calls_.is_due(taken.sequence)) [[unlikely]]
      add_system_calls(taken.sequence);
  }

  void on_enter(call_stack stack, sequence_number now, bool /*resumed*/) override {
    if (stack.size() > owner_.max_depth_) {
      owner_.has_cut_depth_ = true;
      return;
    }
    const call_frame& frame = stack.back();
    const std::string& label = owner_.job_.label_of(*frame.entry);
    const auto [name, is_new] = owner_.call_names_.try_emplace(&label);
    if (is_new) name->second = json_string(label);
    // An inferred frame was running before the record that shows it.
    const bool ran_before = frame.origin == frame_origin::inferred && owner_.has_times_;
    if (!ran_before) add_system_calls(now);
    const std::uint64_t start = !ran_before ? time_of(now)
                                : now > 0   ? time_of(now - 1)
                                            : times_.begin_ns();
    open_.push_back({&name->second, advance_to(start)});
  }

  void on_leave(call_stack stack, sequence_number now, frame_end why) override {
    if (stack.size() > owner_.max_depth_) return;
    add_system_calls(now);
    end_slice(time_of(now), arguments_for(why));
  }

  void finish() {
    add_system_calls(all_sequences.total);
    mark_events_before(UINT64_MAX);
    line_.replay(*this);
    if (departed_)
      observer_.on_absence(*departed_, std::max(*departed_, time_of(line_.range().total)));
  }

  void on_records(sequence_number sequence, std::span<const record> records) {
    for (const record& entry : records) {
      if (!entry.is_branch()) [[unlikely]]
        note_absence(sequence, entry);
      ++sequence;
    }
  }
  void on_event(const event& /*happened*/) {}

 private:
  [[nodiscard]] std::uint64_t time_of(sequence_number record) const {
    return owner_.has_times_ ? times_.time_of(record).ns : record - line_.range().oldest;
  }

  // A damaged file's times may go backwards, and those of a track must not.
  std::uint64_t advance_to(std::uint64_t time) {
    mark_events_before(time);
    return now_ = std::max(now_, time);
  }

  void end_slice(std::uint64_t end, std::string_view more) {
    observer_.on_slice(open_, advance_to(end), more);
    open_.pop_back();
  }

  void add_system_calls(sequence_number now) {
    while (calls_.is_due(now)) {
      const timed_syscall call = calls_.take();
      const auto [name, is_new] =
          owner_.system_call_names_.try_emplace(std::int64_t{call.number} * 2 + call.is_32_bit);
      if (is_new) {
        const std::string_view known = system_call_name(call.number, call.is_32_bit);
        name->second = json_string(known.empty() ? fmt::format("system call {}", call.number)
                                                 : std::string(known));
      }
      open_.push_back({&name->second, advance_to(call.start_ns), true});
      end_slice(call.end_ns, arguments_for(call));
    }
  }

  void mark_events_before(std::uint64_t time) {
    for (; !unmarked_.empty(); unmarked_ = unmarked_.subspan(1)) {
      const auto& [sequence, what] = unmarked_[0];
      const auto* signal = std::get_if<signal_delivered>(&what);
      const auto* executed = std::get_if<program_executed>(&what);
      if (!signal && !executed) continue;
      if (!event_time_)
        event_time_ = owner_.has_times_ ? times_.time_of_event(sequence).ns : time_of(sequence);
      if (*event_time_ >= time) return;
      now_ = std::max(now_, *std::exchange(event_time_, std::nullopt));
      observer_.on_instant(
          json_string(signal ? signal_label(signal->number) : "exec " + executed->path), now_);
    }
  }

  void note_absence(sequence_number sequence, const record& entry) {
    const std::optional<schedule> change = entry.as_schedule();
    const std::optional<std::uint64_t> departed = std::exchange(departed_, std::nullopt);
    if (!change) return;
    const std::uint64_t time = owner_.has_times_ ? change->time_ns : time_of(sequence);
    if (!change->arrives)
      departed_ = time;
    else if (departed && *departed <= time)
      observer_.on_absence(*departed, time);
  }

  track_reader& owner_;
  track_observer& observer_;
  timeline line_;
  std::span<const event> unmarked_;
  std::optional<std::uint64_t> event_time_;  // Of the first of those, once it is known.
  thread_times times_;
  syscall_cursor calls_;
  std::vector<track_slice> open_;
  std::uint64_t now_ = 0;
  std::optional<std::uint64_t> departed_;
};

void track_reader::read(thread_id thread, track_observer& observer) {
  walker walk(*this, thread, observer);
  job_.walk(thread, walk);
  walk.finish();
}

}  // namespace bts::exporting
