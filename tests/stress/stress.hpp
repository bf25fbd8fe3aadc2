// SPDX-License-Identifier: MIT
// What the processes of a stress run share. The seed fixes each process's choices; how they
// interleave is left to the scheduler.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <initializer_list>
#include <random>

namespace bts::stress {

class dice {
 public:
  explicit dice(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t any() { return engine_(); }
  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  bool one_in(std::uint64_t odds) { return below(odds) == 0; }

  template <class value>
  value pick(std::initializer_list<value> values) {
    return values.begin()[below(values.size())];
  }

 private:
  std::mt19937_64 engine_;
};

// What a run must have done at least once to count as a pass.
enum class occurrence {
  config,
  status,
  size,
  get,
  clear,
  drain,
  read,
  open,
  refusal,
  mapping,
  trap_source,
  hardware_source,
  signal_stop,
  subject_exit,
  subject_killed,
  subject_exec,
  detach,
  tracer_death,
  cpu_offline,
  unload,
  unload_refused,
  count
};

// Lives in memory that every process of the run shares.
struct scoreboard {
  std::atomic<std::uint64_t> requests;  // Only those that the module served or refused.
  std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(occurrence::count)> occurrences;
  std::atomic<bool> failed;
  std::atomic<bool> finished;
  // New tracers wait: finding the functions to hook is slow under KASAN.
  std::atomic<bool> loading;
  // New tracers allocate nothing, so that the module falls idle.
  std::atomic<bool> unloading;

  void note(occurrence what) { ++occurrences[static_cast<std::size_t>(what)]; }
};

extern scoreboard* board;

// Fails the run and ends this process.
[[noreturn]] void fail(const char* format, ...) __attribute__((format(printf, 1, 2)));

// Fails the run if a process has ended of a signal that nobody sent it.
void check_end(int status);

// Becomes a program to be traced, which ends by itself.
[[noreturn]] void run_subject(std::uint64_t seed);

// Traces a new subject with random requests, and ends in one of the ways that a tracer can.
[[noreturn]] void run_tracer(std::uint64_t seed);

}  // namespace bts::stress
