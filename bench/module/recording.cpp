// SPDX-License-Identifier: MIT
// Branches a second under each source. An iteration is one branch.
#include <bts/session.hpp>

#include "baseline.hpp"

namespace bts::bench {
namespace {

result<void> measure_recording(benchmark::State& state, source_kind source) {
  static baseline speed("times_step");
  const std::uint64_t branches = state.max_iterations;
  session traced = BTS_TRY(session::launch({{BTS_BRANCH_LOOP}}, {.source = source}));
  registers values = BTS_TRY(traced.get_registers(traced.pid()));
  values.rbx = branches;
  BTS_TRY(traced.set_registers(traced.pid(), values));

  const double seconds = seconds_for([&] {
    while (state.KeepRunningBatch(state.max_iterations)) {
      if (traced.resume_all()) (void)traced.wait();
    }
  });
  if (BTS_TRY(traced.counters(traced.threads().front().id)).branches != branches) {
    return error{error_code::system, "the trace is not complete"};
  }
  speed.report(state, static_cast<double>(branches), seconds, source == source_kind::step);
  return {};
}

void recording(benchmark::State& state, source_kind source) {
  skip_on_error(state, measure_recording(state, source));
}

BENCHMARK_CAPTURE(recording, step, source_kind::step)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(recording, trap, source_kind::trap)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(recording, hardware, source_kind::hardware)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(recording, translate, source_kind::translate)->UseRealTime()->MinTime(2);

}  // namespace
}  // namespace bts::bench
