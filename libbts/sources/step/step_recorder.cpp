// SPDX-License-Identifier: MIT
#include "sources/step/step_recorder.hpp"

namespace bts {

step_recorder::step_recorder(traced_thread& thread)
    : thread_(thread), log_(thread.info.id, thread.options), stepper_(thread), rseq_(thread) {
  if (!thread.born_traced) update_usage();
  usage_at_start_ = usage_;
  if (!thread.options.schedule_records) return;
  switches_.emplace(thread.task.tid(), log_);
  if (!switches_->uses_perf() && thread.info.id == thread_id{0}) {
    thread.tell(notice::level::warning,
                "perf's context-switch records are not permitted (kernel.perf_event_paranoid), so "
                "schedule records mark only stops and system calls");
  }
}

const instruction* step_recorder::fetch() {
  rseq_.check_turn();
  return stepper_.fetch();
}

result<void> step_recorder::run(run_mode /*mode*/) {
  // This fails only for a program that made itself unreadable, and says so.
  if (!thread_.space->memory.is_open()) BTS_TRY(thread_.space->memory.open(thread_.task.tid()));
  fetch();
  return step();
}

result<stop_owner> step_recorder::stopped() {
  const stop_kind kind = thread_.task.last_stop();
  if (switches_) {
    switches_->stopped(in_call_);
    const bool enters = kind == stop_kind::system_call && !in_call_;
    in_call_ = enters || kind == stop_kind::new_task || kind == stop_kind::vfork_done ||
               kind == stop_kind::exec;
  }
  if (kind == stop_kind::exiting) {
    update_usage();
    is_usage_final_ = true;
  }
  const stepper::outcome step = BTS_TRY(stepper_.stopped());
  if (step.made) log_.append(*step.made);
  rseq_.moved(step.may_have_stored);
  return step.owner;
}

void step_recorder::paused(bool is_paused) {
  if (switches_) switches_->paused(is_paused);
}

void step_recorder::finish(bool lost) {
  update_usage();
  rseq_.leave();
  log_.catch_up();
  if (lost) log_.append(gap{gap_reason::source_lost});
  switches_.reset();
  is_usage_final_ = true;
}

void step_recorder::update_usage() {
  if (is_usage_final_) return;
  if (const auto usage = read_cpu_usage(thread_.task.tid())) usage_ = *usage;
}

thread_counters step_recorder::counters() {
  update_usage();
  thread_counters counted = log_.counters();
  counted.cpu_time_ns = usage_.time_ns - usage_at_start_.time_ns;
  counted.context_switches = usage_.context_switches - usage_at_start_.context_switches;
  counted.single_steps = stepper_.steps();
  return counted;
}

result<std::shared_ptr<recorder>> start_step_recorder(traced_thread& thread) {
  return std::make_shared<step_recorder>(thread);
}

}  // namespace bts
