// SPDX-License-Identifier: MIT
// Usage: bts_stress MODULE SEED REQUESTS
// Keeps several tracers going while a CPU and the module come and go, then checks that nothing is
// left. It unloads the module and takes a CPU offline, so it is for a disposable guest only.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <set>

#include "stress.hpp"

namespace bts::stress {

scoreboard* board;

void fail(const char* format, ...) {
  char message[256];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  dprintf(STDERR_FILENO, "FAILED: %s\n", message);
  board->failed = true;
  _exit(1);
}

namespace {

constexpr std::size_t concurrent_tracers = 3;
constexpr std::array<const char*, static_cast<std::size_t>(occurrence::count)> occurrence_names{
    "CONFIG",
    "STATUS",
    "SIZE",
    "GET",
    "CLEAR",
    "DRAIN",
    "READ",
    "OPEN",
    "bad request refused",
    "ring mapped",
    "trap source",
    "hardware source",
    "SIGNAL stop",
    "subject exited",
    "subject killed",
    "subject ran exec",
    "detach",
    "tracer killed",
    "CPU offline",
    "module unloaded",
    "unload refused"};

void write_file(const char* path, const char* text) {
  const int file = open(path, O_WRONLY);
  if (file < 0 || write(file, text, std::strlen(text)) < 0) fail("%s: %m", path);
  close(file);
}

// Every ring and every traced thread holds a reference, so one that has leaked shows here.
void unload_module() {
  for (int attempt = 0; attempt < 50'000; ++attempt) {
    if (syscall(SYS_delete_module, "ptrace_bts", O_NONBLOCK) == 0) return;
    if (errno != EWOULDBLOCK) fail("cannot unload the module: %m");
    board->note(occurrence::unload_refused);
    usleep(4000);
  }
  fail("the module never fell idle");
}

void load_module(const char* path) {
  const int file = open(path, O_RDONLY);
  if (file < 0 || syscall(SYS_finit_module, file, "", 0) != 0) fail("cannot load %s: %m", path);
  close(file);
}

void cycle_cpu(dice& random) {
  write_file("/sys/devices/system/cpu/cpu1/online", "0");
  board->note(occurrence::cpu_offline);
  usleep(random.below(50'000));
  write_file("/sys/devices/system/cpu/cpu1/online", "1");
}

void cycle_module(const char* path) {
  board->unloading = true;
  unload_module();
  board->note(occurrence::unload);
  board->loading = true;
  load_module(path);
  board->loading = false;
  board->unloading = false;
}

// Paced by requests and not by time, so that a slow kernel doesn't spend the run on these.
[[noreturn]] void run_upheavals(std::uint64_t seed, const char* module, std::uint64_t interval) {
  dice random(seed);
  for (int round = 1;; ++round) {
    const std::uint64_t due = board->requests + interval;
    while (board->requests < due && !board->finished) usleep(20'000);
    if (board->finished) _exit(0);
    if (round % 6 == 2) {
      cycle_module(module);
    } else {
      cycle_cpu(random);
    }
    dprintf(STDOUT_FILENO, "%10lu requests so far\n", board->requests.load());
  }
}

bool has_done_enough(std::uint64_t requests) {
  if (board->requests < requests) return false;
  for (const auto& count : board->occurrences) {
    // What hasn't happened in so long never will; the report names it.
    if (count == 0) return board->requests > 2 * requests + 200'000;
  }
  return true;
}

// Orphaned subjects come back to this process, which sees how they ended.
void supervise(dice& random, std::uint64_t requests) {
  std::set<pid_t> tracers;
  for (;;) {
    if (board->failed || has_done_enough(requests)) board->finished = true;
    while (!board->finished && tracers.size() < concurrent_tracers) {
      const std::uint64_t seed = random.any();
      const pid_t tracer = fork();
      if (tracer < 0) fail("fork: %m");
      if (tracer == 0) run_tracer(seed);
      tracers.insert(tracer);
    }
    int status = 0;
    const pid_t ended = wait(&status);
    if (ended < 0) return;
    check_end(status);
    tracers.erase(ended);
  }
}

void report() {
  dprintf(STDOUT_FILENO, "%10lu requests\n", board->requests.load());
  for (std::size_t i = 0; i < occurrence_names.size(); ++i) {
    dprintf(STDOUT_FILENO, "%10lu %s\n", board->occurrences[i].load(), occurrence_names[i]);
  }
  for (std::size_t i = 0; i < occurrence_names.size(); ++i) {
    if (board->occurrences[i] == 0) fail("never seen: %s", occurrence_names[i]);
  }
}

int run(const char* module, std::uint64_t seed, std::uint64_t requests) {
  void* const shared =
      mmap(nullptr, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return 1;
  board = new (shared) scoreboard{};
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  dprintf(STDOUT_FILENO, "seed %lu\n", seed);

  dice random(seed);
  const std::uint64_t upheaval_seed = random.any();
  if (fork() == 0) run_upheavals(upheaval_seed, module, std::max(requests / 24, 2000UL));
  supervise(random, requests);
  report();
  unload_module();
  return board->failed ? 1 : 0;
}

}  // namespace
}  // namespace bts::stress

int main(int argc, char** argv) {
  if (argc == 3 && std::strcmp(argv[1], "--subject") == 0) {
    bts::stress::run_subject(std::strtoull(argv[2], nullptr, 10));
  }
  if (argc != 4) {
    std::fputs("usage: bts_stress MODULE SEED REQUESTS (in a guest; see scripts/stress)\n", stderr);
    return 2;
  }
  return bts::stress::run(argv[1], std::strtoull(argv[2], nullptr, 10),
                          std::strtoull(argv[3], nullptr, 10));
}
