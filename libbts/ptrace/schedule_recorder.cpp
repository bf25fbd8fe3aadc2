// SPDX-License-Identifier: MIT
#include "ptrace/schedule_recorder.hpp"

#include "sources/step/switch_watch.hpp"
#include "sources/stepper.hpp"

namespace bts::emulation {
namespace {

class schedule_recorder final : public recorder {
 public:
  explicit schedule_recorder(traced_thread& thread)
      : thread_(thread),
        stepper_(thread),
        log_(thread.info.id, thread.options),
        switches_(thread.task.tid(), log_) {}

  result<void> run(run_mode mode) override {
    runs_instructions_ = true;
    if (mode == run_mode::one_instruction) {
      stepper_.fetch();
      return stepper_.step();
    }
    BTS_TRY(thread_.shield.reveal(thread_.task));
    return thread_.task.resume(PTRACE_SYSCALL);
  }

  result<stop_owner> stopped() override {
    switches_.stopped(!std::exchange(runs_instructions_, false));
    return BTS_TRY(stepper_.stopped()).owner;
  }

  void paused(bool is_paused) override { switches_.paused(is_paused); }
  void finish(bool /*lost*/) override {}
  thread_counters counters() override { return log_.counters(); }
  bool take_watermark() override { return log_.take_watermark(); }
  sequence_range held() override { return log_.held(); }
  void read(sequence_number first, std::span<record> out) override { log_.read(first, out); }

 private:
  traced_thread& thread_;
  stepper stepper_;
  record_log log_;
  switch_watch switches_;
  bool runs_instructions_ = false;
};

}  // namespace

std::shared_ptr<recorder> start_schedule_recorder(traced_thread& thread) {
  return std::make_shared<schedule_recorder>(thread);
}

}  // namespace bts::emulation
