// SPDX-License-Identifier: MIT
#pragma once

#include <chrono>
#include <string>
#include <utility>

#include <benchmark/benchmark.h>

#include <bts/error.hpp>

namespace bts::bench {

template <typename Work>
double seconds_for(Work&& work) {
  const auto start = std::chrono::steady_clock::now();
  std::forward<Work>(work)();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Gives a family of benchmarks a column with their speed as a multiple of the first one's.
class baseline {
 public:
  explicit baseline(std::string column) : column_(std::move(column)) {}

  void report(benchmark::State& state, double items, double seconds, bool is_baseline) {
    state.SetItemsProcessed(static_cast<std::int64_t>(items));
    if (is_baseline) rate_ = items / seconds;
    if (rate_ > 0) state.counters[column_] = items / seconds / rate_;
  }

 private:
  std::string column_;
  double rate_ = 0;
};

inline void skip_on_error(benchmark::State& state, const result<void>& outcome) {
  if (!outcome) state.SkipWithError(outcome.error().text().c_str());
}

}  // namespace bts::bench
