// SPDX-License-Identifier: MIT
// Chrome's trace events, which Perfetto reads: a slice for each call. Branches have no time of
// their own, so the clock is synthetic: one microsecond for each record of the thread.
#include <cstring>
#include <unordered_map>

#include <bts/call_stack.hpp>
#include <bts/escape.hpp>

#include "export/export_job.hpp"

namespace bts::exporting {
namespace {

std::string signal_label(int number) {
  const char* abbreviation = sigabbrev_np(number);
  return abbreviation ? std::string("SIG") + abbreviation : "signal " + std::to_string(number);
}

// Writes the events of one thread, in order of time.
class slice_writer final : public call_observer {
 public:
  slice_writer(export_job& job, const thread_info& thread)
      : job_(&job),
        thread_(&thread),
        origin_(job.code.source().records(thread.id).range().oldest),
        events_(job.code.source().events(thread.id)) {}

  void write() {
    const std::string name = json_string(thread_->name);
    if (thread_->tid == thread_->pid) write_name("process_name", name);
    write_name("thread_name", name);
    walk_calls(job_->code, thread_->id, *this);
    mark_events_before(~sequence_number{0});
  }

  void on_enter(call_stack stack, sequence_number now, bool /*resumed*/) override {
    if (job_->failed()) return;
    mark_events_before(now);
    const place* entry = stack.back().entry;
    const auto [name, is_new] = names_.try_emplace(entry);
    if (is_new) name->second = json_string(function_label(*entry));
    begin_event('B', now);
    job_->print(R"(,"name":{}}})", name->second);
  }

  void on_leave(call_stack /*stack*/, sequence_number now, frame_end why) override {
    if (job_->failed()) return;
    mark_events_before(now);
    begin_event('E', now);
    if (why == frame_end::unwound) job_->print(R"(,"args":{{"end":"unwound"}})");
    if (why == frame_end::suspended) job_->print(R"(,"args":{{"end":"suspended"}})");
    if (why == frame_end::lost) job_->print(R"(,"args":{{"end":"lost at a gap or an exec"}})");
    job_->print("}}");
  }

 private:
  void begin_event(char phase, sequence_number now) {
    job_->print(
        ",\n"
        R"({{"ph":"{}","pid":{},"tid":{},"ts":{})",
        phase, thread_->pid, thread_->tid, now - origin_);
  }

  void write_name(std::string_view what, std::string_view name) {
    begin_event('M', origin_);
    job_->print(R"(,"name":"{}","args":{{"name":{}}}}})", what, name);
  }

  void mark_events_before(sequence_number now) {
    for (; !events_.empty() && events_.front().sequence < now; events_ = events_.subspan(1)) {
      const event& happened = events_.front();
      if (happened.sequence < origin_) continue;
      if (const auto* signal = std::get_if<signal_delivered>(&happened.what))
        mark(happened.sequence, signal_label(signal->number));
      if (const auto* executed = std::get_if<program_executed>(&happened.what))
        mark(happened.sequence, "exec " + executed->path);
    }
  }

  void mark(sequence_number when, const std::string& label) {
    begin_event('i', when);
    job_->print(R"(,"s":"t","name":{}}})", json_string(label));
  }

  export_job* job_;
  const thread_info* thread_;
  sequence_number origin_;
  std::span<const event> events_;  // Those not yet looked at.
  std::unordered_map<const place*, std::string> names_;
};

}  // namespace

void write_perfetto(export_job& job) {
  constexpr std::string_view clock = "synthetic clock: 1 us is 1 record of the thread";
  job.count();  // For its warning.
  const pid_t pid = job.options.threads.empty() ? 0 : job.options.threads.front().pid;
  job.print(R"({{"otherData":{{"clock":"{}"}},"traceEvents":[)"
            "\n",
            clock);
  // Viewers don't show otherData.
  job.print(R"({{"ph":"i","pid":{0},"tid":{0},"ts":0,"s":"g","name":"{1}"}})", pid, clock);
  for (const thread_info& thread : job.options.threads) slice_writer(job, thread).write();
  job.print("\n]}}\n");
}

}  // namespace bts::exporting
