// SPDX-License-Identifier: MIT
// What the module costs a program that nobody traces. It unloads and loads the module, and so runs
// only under scripts/vm, which names the module's file in BTS_MODULE.
#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <thread>

#include "baseline.hpp"
#include "stopped_child.hpp"
#include "support/errors.hpp"
#include "support/unique_fd.hpp"

namespace bts::bench {
namespace {

constexpr int operations = 200;

// The least of many short timings, in nanoseconds an operation: noise only ever adds.
double fastest(void (*operation)()) {
  double best = std::numeric_limits<double>::max();
  for (int round = 0; round < 100; ++round) {
    best = std::min(best, seconds_for([operation] {
                      for (int count = 0; count < operations; ++count) operation();
                    }));
  }
  return best * 1e9 / operations;
}

double time_system_call() {
  return fastest([] { syscall(SYS_getppid); });
}

// Two threads on one CPU yield to each other.
double time_context_switch() {
  cpu_set_t before, one{};
  sched_getaffinity(0, sizeof before, &before);
  CPU_SET(sched_getcpu(), &one);
  sched_setaffinity(0, sizeof one, &one);
  // Under the default policy a yield need not switch.
  const sched_param real_time{1}, ordinary{0};
  sched_setscheduler(0, SCHED_FIFO, &real_time);
  std::atomic<bool> done = false;
  std::thread partner([&done] {
    while (!done) sched_yield();
  });
  const double there_and_back = fastest([] { sched_yield(); });
  done = true;
  partner.join();
  sched_setscheduler(0, SCHED_OTHER, &ordinary);
  sched_setaffinity(0, sizeof before, &before);
  return there_and_back / 2;
}

// The last tracee lets go of the module a moment after its end.
result<void> unload_module() {
  for (int attempt = 0; syscall(SYS_delete_module, "ptrace_bts", 0) != 0; ++attempt) {
    if (errno != EWOULDBLOCK || attempt == 1000) return errno_error("cannot unload the module");
    usleep(10'000);
  }
  return {};
}

result<void> measure_untraced(benchmark::State& state, double (*time)()) {
  const char* path = std::getenv("BTS_MODULE");
  const unique_fd module(path != nullptr ? open(path, O_RDONLY | O_CLOEXEC) : -1);
  if (!module) return make_error(error_code::unsupported, "this one runs only under scripts/vm");

  double without = std::numeric_limits<double>::max(), loaded = without, in_use = without;
  while (state.KeepRunning()) {
    BTS_TRY(unload_module());
    without = std::min(without, time());
    if (syscall(SYS_finit_module, module.get(), "", 0) != 0) return errno_error(path);
    loaded = std::min(loaded, time());
    const stopped_child other;
    BTS_TRY(other.ring().configure({}));
    in_use = std::min(in_use, time());
  }
  state.counters["ns_without"] = without;
  state.counters["times_when_loaded"] = loaded / without;
  state.counters["times_when_another_is_traced"] = in_use / without;
  return {};
}

void untraced(benchmark::State& state, double (*time)()) {
  skip_on_error(state, measure_untraced(state, time));
}

BENCHMARK_CAPTURE(untraced, system_call, time_system_call)->Iterations(5);
BENCHMARK_CAPTURE(untraced, context_switch, time_context_switch)->Iterations(5);

}  // namespace
}  // namespace bts::bench
