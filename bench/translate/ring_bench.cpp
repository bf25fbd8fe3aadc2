// SPDX-License-Identifier: MIT
// Records a second through the iterator, from the ring of a thread that has just filled it.
#include <benchmark/benchmark.h>

#include <bts/session.hpp>

namespace {

// Each round reads records that nobody has read before, so expanding them is timed too.
void read_fresh_ring(benchmark::State& state) {
  const auto size = static_cast<std::uint64_t>(state.range(0));
  const auto launch = [&] {
    return bts::session::launch({{TWO_THREADS}},
                                {.source = bts::source_kind::translate, .ring_records = size});
  };
  auto traced = launch();
  for ([[maybe_unused]] auto round : state) {
    state.PauseTiming();
    if (traced && traced->finished()) traced = launch();
    if (!traced || !traced->resume_all()) {
      state.SkipWithError("the program can't be traced");
      return;
    }
    const auto total = [&] { return traced->records(bts::thread_id{0}).range().total; };
    for (const auto goal = total() + size; !traced->finished() && total() < goal;)
      (void)traced->poll();
    if (traced->interrupt(traced->pid())) (void)traced->wait();
    state.ResumeTiming();

    std::uint64_t sum = 0;
    for (const bts::record made : traced->records(bts::thread_id{0})) sum += made.to();
    benchmark::DoNotOptimize(sum);
  }
  state.SetItemsProcessed(state.iterations() * state.range(0));
}

BENCHMARK(read_fresh_ring)->Arg(1 << 16)->Arg(1 << 20);

}  // namespace

BENCHMARK_MAIN();
