// SPDX-License-Identifier: MIT
#pragma once

#include "sources/step/record_log.hpp"
#include "sources/step/rseq_guard.hpp"
#include "sources/step/switch_watch.hpp"
#include "sources/stepper.hpp"

namespace bts {

// The `step` source: every instruction is single-stepped. The `translate` source has one too,
// for whatever it leaves to the processor.
class step_recorder final : public recorder {
 public:
  explicit step_recorder(traced_thread& thread);

  // run() is fetch(), then step().
  const instruction* fetch();
  result<void> step() { return stepper_.step(); }
  record_log& log() { return log_; }
  // Null without schedule records.
  switch_watch* switches() { return switches_ ? &*switches_ : nullptr; }
  rseq_guard& rseq() { return rseq_; }

  result<void> run(run_mode mode) override;
  result<stop_owner> stopped() override;
  void before_diversion() override { rseq_.abort(); }
  void paused(bool is_paused) override;
  void call_returned(const system_call& call) override { rseq_.call_returned(call); }
  void executed() override { rseq_.executed(); }
  void flush() override { log_.catch_up(); }
  void finish(bool lost) override;
  thread_counters counters() override;
  bool take_watermark() override { return log_.take_watermark(); }
  sequence_range held() override { return log_.held(); }
  void read(sequence_number first, std::span<record> out) override { log_.read(first, out); }

 private:
  void update_usage();

  traced_thread& thread_;
  record_log log_;
  stepper stepper_;
  rseq_guard rseq_;
  std::optional<switch_watch> switches_;
  bool in_call_ = false;
  bool is_usage_final_ = false;
  cpu_usage usage_at_start_;
  cpu_usage usage_;
};

}  // namespace bts
