// SPDX-License-Identifier: MIT
// The `trap` and `hardware` sources: the module records, and the library only reads.
#include "sources/module/ring_probe.hpp"
#include "sources/module/ring_reader.hpp"
#include "sources/stepper.hpp"
#include "sources/time/thread_clock.hpp"
#include "support/errors.hpp"
#include "support/proc_files.hpp"

namespace bts {
namespace {

class module_recorder final : public recorder {
 public:
  module_recorder(traced_thread& thread, source_kind source)
      : thread_(thread),
        source_(source),
        runner_(thread),
        reader_(thread.info.id, thread.options) {}

  result<void> start() {
    if (thread_.clock().times_calls())
      return make_error(error_code::unsupported, "it can't time each call",
                        "use translate or step");
    BTS_TRY(reader_.start(ring(), source_));
    update_usage();
    usage_at_start_ = usage_;
    return {};
  }

  result<void> run(run_mode mode) override {
    has_run_ = true;
    if (mode == run_mode::freely && reader_.is_mapped()) {
      probe_.start();
      thread_.clock().watch(probe_);
    }
    return runner_.run(mode);
  }

  result<stop_owner> stopped() override {
    // A request lets the module take the processor's store back, after exec or from a rival.
    if (source_ == source_kind::hardware) BTS_TRY(unless_killed(ring().size()));
    BTS_TRY(unless_killed(reader_.stopped(ring())));
    if (thread_.task.last_stop() == stop_kind::exiting) update_usage();
    const stop_owner owner = BTS_TRY(runner_.stopped());
    if (!stopped_for_room()) return owner;
    BTS_TRY(unless_killed(ring().clear()));
    return stop_owner::source;
  }

  void flush() override { reader_.flush(); }

  void finish(bool lost) override {
    thread_.clock().unwatch();
    update_usage();
    // The id of a leader that has ended may now be that of the thread that called exec.
    const bool still_ours = reader_.is_mapped() ? reader_.is_live() : lost || !has_run_;
    if (still_ours) (void)ring().release();
    reader_.finish(lost);
    finished_ = true;
  }

  thread_counters counters() override {
    update_usage();
    thread_counters counted = reader_.counters();
    if (reads_usage_) {
      counted.cpu_time_ns = usage_.time_ns - usage_at_start_.time_ns;
      counted.context_switches = usage_.context_switches - usage_at_start_.context_switches;
    }
    counted.single_steps = runner_.steps();
    return counted;
  }

  bool take_watermark() override { return reader_.take_watermark(); }
  int descriptor() override { return reader_.descriptor(); }
  sequence_range held() override { return reader_.held(); }
  void read(sequence_number first, std::span<record> out) override { reader_.read(first, out); }

 private:
  // The module's requests do not go through the tracee, but a death is to be as normal for them.
  template <typename T>
  result<void> unless_killed(const result<T>& outcome) {
    if (outcome) return {};
    if (outcome.error().code != error_code::not_stopped) return outcome.error();
    thread_.task.note_killed();
    return {};
  }

  [[nodiscard]] kernel_ring ring() const { return kernel_ring(thread_.task.tid()); }

  [[nodiscard]] bool stopped_for_room() const {
    return thread_.task.last_stop() == stop_kind::signal &&
           reader_.is_stop_for_room(thread_.task.signal_info());
  }

  // /proc has the figures that a missing state page would have had.
  void update_usage() {
    if (finished_ || reader_.is_mapped()) return;
    reads_usage_ = true;
    if (const auto usage = read_cpu_usage(thread_.task.tid())) usage_ = *usage;
  }

  traced_thread& thread_;
  source_kind source_;
  in_place_runner runner_;
  ring_reader reader_;
  ring_probe probe_{reader_, source_};
  bool has_run_ = false;
  bool finished_ = false;
  bool reads_usage_ = false;
  cpu_usage usage_at_start_;
  cpu_usage usage_;
};

}  // namespace

result<std::shared_ptr<recorder>> start_module_recorder(traced_thread& thread, source_kind source) {
  auto started = std::make_shared<module_recorder>(thread, source);
  if (const auto outcome = started->start(); !outcome) {
    error failure = outcome.error();
    failure.message =
        "the " + std::string(name(source)) + " source can't start: " + failure.message;
    return failure;
  }
  return started;
}

}  // namespace bts
