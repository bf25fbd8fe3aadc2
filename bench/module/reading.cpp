// SPDX-License-Identifier: MIT
// Records a second out of a full ring, by each way of reading it.
#include <ptrace_bts.h>

#include <array>

#include "baseline.hpp"
#include "stopped_child.hpp"

namespace bts::bench {
namespace {

struct full_ring {
  kernel_ring ring;
  mapped_ring mapped;
  std::uint64_t size;
};

// Each visits every record, and returns the sum of the branches' targets.
using reader = result<std::uint64_t> (*)(const full_ring&);

std::uint64_t sum_of_targets(const auto& records) {
  std::uint64_t sum = 0;
  for (const record made : records) sum += made.to();
  return sum;
}

result<std::uint64_t> by_get(const full_ring& full) {
  std::uint64_t sum = 0;
  for (std::uint64_t index = 0; index < full.size; ++index) {
    sum += BTS_TRY(full.ring.get(index)).to();
  }
  return sum;
}

result<std::uint64_t> by_read(const full_ring& full) {
  std::array<record, 1024> batch;
  std::uint64_t sum = 0;
  for (sequence_number end = full.size; end > 0;) {
    const sequence_range copied = BTS_TRY(full.ring.read(end, batch));
    sum += sum_of_targets(std::span(batch).first(copied.size()));
    end = copied.oldest;
  }
  return sum;
}

result<std::uint64_t> by_iterator_over_read(const full_ring& full) {
  return sum_of_targets(BTS_TRY(full.ring.records()));
}

result<std::uint64_t> by_iterator_over_mapping(const full_ring& full) {
  return sum_of_targets(full.mapped.records());
}

result<std::uint64_t> by_copies_from_mapping(const full_ring& full) {
  std::array<record, 256> batch;
  const history records = full.mapped.records();
  std::uint64_t sum = 0;
  for (sequence_number first = 0; first < full.size; first += batch.size()) {
    sum += sum_of_targets(records.read(first, batch));
  }
  return sum;
}

result<std::uint64_t> by_mapping(const full_ring& full) {
  const sequence_range held = full.mapped.state().held;
  std::uint64_t sum = 0;
  for (const ptrace_bts_record& raw : full.mapped.slots().first(held.size())) {
    if (raw.qualifier == PTRACE_BTS_BRANCH) sum += raw.branch.to;
  }
  if (full.mapped.state().held != held) return error{error_code::system, "overtaken"};
  return sum;
}

result<void> measure_reading(benchmark::State& state, reader read_all) {
  static baseline speed("times_get");
  const stopped_child child;
  BTS_TRY(child.fill_ring(65536));
  const full_ring full{child.ring(), BTS_TRY(child.ring().open()), BTS_TRY(child.ring().size())};
  const std::uint64_t expected = BTS_TRY(by_read(full));

  bool right = true;
  const double seconds = seconds_for([&] {
    while (state.KeepRunning()) {
      const auto sum = read_all(full);
      right &= sum && *sum == expected;
    }
  });
  if (!right) return error{error_code::system, "the ways of reading disagree"};
  speed.report(state, static_cast<double>(full.size * state.iterations()), seconds,
               read_all == by_get);
  return {};
}

void reading(benchmark::State& state, reader read_all) {
  skip_on_error(state, measure_reading(state, read_all));
}

BENCHMARK_CAPTURE(reading, get, by_get)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(reading, read, by_read)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(reading, iterator_over_read, by_iterator_over_read)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(reading, iterator_over_mapping, by_iterator_over_mapping)
    ->UseRealTime()
    ->MinTime(2);
BENCHMARK_CAPTURE(reading, copies_from_mapping, by_copies_from_mapping)->UseRealTime()->MinTime(2);
BENCHMARK_CAPTURE(reading, mapping, by_mapping)->UseRealTime()->MinTime(2);

}  // namespace
}  // namespace bts::bench
