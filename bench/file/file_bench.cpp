// SPDX-License-Identifier: MIT
// Writing and reading trace files. Usage: file_bench [BENCHMARK OPTION...] [TRACE...]
//
// It replays the first thread of each TRACE, which `btstrace record --all` makes, or else a made-up
// run. `replay` is the cost of producing the records alone, which `write` includes.
#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include <benchmark/benchmark.h>

#include <bts/trace_file.hpp>

namespace {

constexpr std::uint64_t most_replayed = 1 << 25;

// Small enough that replaying it does not measure the memory's bandwidth.
struct sample_run {
  std::vector<bts::record> edges;
  std::vector<std::uint32_t> order;
};

template <typename T>
T or_exit(bts::result<T>&& outcome) {
  if (outcome) return *std::move(outcome);
  std::fprintf(stderr, "%s\n", outcome.error().text().c_str());
  std::exit(1);
}

// One step in eight leaves the usual path.
sample_run made_up_run() {
  constexpr std::uint32_t edge_count = 4096;
  sample_run run;
  for (std::uint64_t edge = 0; edge < edge_count; ++edge)
    run.edges.emplace_back(bts::branch{0x401000 + 24 * edge, 0x401000 + 17 * edge});
  std::uint64_t state = 1;
  for (std::uint32_t edge = 0; run.order.size() < most_replayed; run.order.push_back(edge)) {
    state = state * 6364136223846793005 + 1;
    edge = (edge + (state >> 61 == 0 ? 2 + (state >> 60 & 1) : 1)) % edge_count;
  }
  return run;
}

// From the middle, where a program has settled into its work.
sample_run recorded_run(const std::string& path) {
  const bts::history all = or_exit(bts::trace_file::open(path)).records({});
  const bts::history part = all.last((all.size() + most_replayed) / 2);
  sample_run run;
  std::map<std::tuple<std::uint64_t, std::uint64_t, bts::record_type>, std::uint32_t> numbers;
  for (auto at = part.end(); at != part.begin() && run.order.size() < most_replayed;) {
    const bts::record next = *--at;
    const auto [known, is_new] =
        numbers.try_emplace({next.from(), next.to(), next.type()}, numbers.size());
    if (is_new) run.edges.push_back(next);
    run.order.push_back(known->second);
  }
  return run;
}

template <typename Consumer>
void replay(const sample_run& run, Consumer consume) {
  std::array<bts::record, 1024> batch;
  for (std::size_t first = 0; first < run.order.size(); first += batch.size()) {
    const std::size_t count = std::min(batch.size(), run.order.size() - first);
    for (std::size_t i = 0; i < count; ++i) batch[i] = run.edges[run.order[first + i]];
    consume(first, std::span(batch).first(count));
  }
}

// Returns the size of the file.
std::uint64_t write_run(const sample_run& run, const std::string& path, std::uint64_t repeats = 1) {
  bts::trace_writer writer = or_exit(bts::trace_writer::create(path));
  writer.on_thread({});
  for (std::uint64_t start = 0; repeats-- > 0; start += run.order.size())
    replay(run,
           [&](std::size_t first, auto records) { writer.on_records({}, start + first, records); });
  or_exit(writer.finish());
  return writer.bytes_written();
}

struct scratch_trace {
  explicit scratch_trace(const sample_run& run, std::uint64_t repeats = 1) {
    write_run(run, path, repeats);
  }
  ~scratch_trace() { unlink(path.c_str()); }
  [[nodiscard]] bts::history open() const {
    return or_exit(bts::trace_file::open(path)).records({});
  }

  std::string path = "/tmp/bts-bench-" + std::to_string(getpid());
};

void count_records(benchmark::State& state, const sample_run& run) {
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(run.order.size()));
}

void measure_replay(benchmark::State& state, const sample_run* run) {
  while (state.KeepRunning())
    replay(*run, [](std::size_t, auto records) { benchmark::DoNotOptimize(records.data()); });
  count_records(state, *run);
}

void measure_write(benchmark::State& state, const sample_run* run) {
  std::uint64_t size = 0;
  while (state.KeepRunning()) size = write_run(*run, "/dev/null");
  count_records(state, *run);
  state.counters["bytes_per_record"] =
      static_cast<double>(size) / static_cast<double>(run->order.size());
}

void sum_targets(const bts::history& records) {
  std::uint64_t sum = 0;
  for (const bts::record each : records) sum += each.to();
  benchmark::DoNotOptimize(sum);
}

void measure_iteration(benchmark::State& state, const sample_run* run) {
  const scratch_trace file(*run);
  while (state.KeepRunning()) sum_targets(file.open());
  count_records(state, *run);
}

void measure_last_100_of_a_billion(benchmark::State& state, const sample_run* run) {
  const scratch_trace file(*run, 1'000'000'000 / run->order.size() + 1);
  while (state.KeepRunning()) sum_targets(file.open().last(100));
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  benchmark::SetDefaultTimeUnit(benchmark::kMillisecond);
  std::map<std::string, sample_run> runs;
  for (const std::string path : std::span(argv + 1, argv + argc))
    runs[path.substr(path.rfind('/') + 1)] = recorded_run(path);
  if (runs.empty()) runs["made-up"] = made_up_run();
  std::erase_if(runs, [](const auto& run) { return run.second.order.empty(); });
  if (runs.empty()) return 1;

  for (const auto& [name, run] : runs) {
    benchmark::RegisterBenchmark(("replay/" + name).c_str(), measure_replay, &run);
    benchmark::RegisterBenchmark(("write/" + name).c_str(), measure_write, &run);
    benchmark::RegisterBenchmark(("iterate/" + name).c_str(), measure_iteration, &run);
  }
  benchmark::RegisterBenchmark("last_100_of_a_billion", measure_last_100_of_a_billion,
                               &runs.begin()->second)
      ->Iterations(10);
  benchmark::RunSpecifiedBenchmarks();
}
