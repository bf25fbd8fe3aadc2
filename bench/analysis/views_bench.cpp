// SPDX-License-Identifier: MIT
// Times the views as a user runs them, from the tool's start to its exit, on traces of a real
// program. The trace of a billion branches takes a minute to record: --benchmark_filter=-/1000
// leaves it out.
#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <vector>

#include <benchmark/benchmark.h>

#include <bts/trace_file.hpp>

namespace {

struct tool_run {
  int status = -1;
  rusage usage{};
};

tool_run run_tool(std::vector<std::string> words) {
  words.insert(words.begin(), BTSTRACE);
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t silence;
  posix_spawn_file_actions_init(&silence);
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO})
    posix_spawn_file_actions_addopen(&silence, stream, "/dev/null", O_WRONLY, 0);
  tool_run run;
  if (pid_t pid = 0; posix_spawn(&pid, BTSTRACE, &silence, nullptr, arguments.data(), environ) == 0)
    wait4(pid, &run.status, 0, &run.usage);
  posix_spawn_file_actions_destroy(&silence);
  return run;
}

// Records each trace once, and removes them all at exit.
class trace_shelf {
 public:
  ~trace_shelf() {
    for (const auto& [millions, path] : paths_) unlink(path.c_str());
  }

  // About so many million branches; 0 stands for a trace with the default ring.
  const std::string& path(std::int64_t millions) {
    std::string& path = paths_[millions];
    if (!path.empty()) return path;
    path = "/tmp/views-bench-XXXXXX";
    close(mkstemp(path.data()));
    if (millions == 0)
      run_tool({"record", "-o", path, "--", WORKLOAD});
    else
      run_tool({"record", "--all", "-o", path, "--", WORKLOAD, std::to_string(millions)});
    return path;
  }

 private:
  std::map<std::int64_t, std::string> paths_;
} shelf;

double seconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
}

void view(benchmark::State& state, std::vector<std::string> words, bool reads_everything) {
  words.push_back(shelf.path(state.range(0)));
  const auto file = bts::trace_file::open(words.back());
  if (!file) return state.SkipWithError(file.error().text().c_str());
  const auto branches = static_cast<double>(file->records(file->threads()[0].id).size());

  tool_run run;
  for ([[maybe_unused]] auto iteration : state) run = run_tool(words);
  if (run.status != 0) return state.SkipWithError("the view failed");
  const double cpu_time = seconds(run.usage.ru_utime) + seconds(run.usage.ru_stime);
  state.counters["branches"] = branches;
  state.counters["cpu_ms"] = cpu_time * 1000;
  state.counters["peak_MiB"] = static_cast<double>(run.usage.ru_maxrss) / 1024;
  if (reads_everything) state.counters["branches_per_cpu_s"] = branches / cpu_time;
}

void as_a_user_waits(benchmark::internal::Benchmark* settings) {
  settings->UseRealTime()->Unit(benchmark::kMillisecond);
}

BENCHMARK_CAPTURE(view, report, {"report"}, false)->Arg(0)->Arg(1000)->Apply(as_a_user_waits);
BENCHMARK_CAPTURE(view, show_last_100, {"show", "--last=100"}, false)
    ->Arg(0)
    ->Arg(1000)
    ->Apply(as_a_user_waits);
BENCHMARK_CAPTURE(view, profile, {"profile"}, true)->Arg(50)->Arg(1000)->Apply(as_a_user_waits);
BENCHMARK_CAPTURE(view, verify, {"verify"}, true)->Arg(50)->Apply(as_a_user_waits);
BENCHMARK_CAPTURE(view, calls, {"calls"}, true)->Arg(50)->Apply(as_a_user_waits);
BENCHMARK_CAPTURE(view, show_jsonl, {"show", "--format=jsonl"}, true)
    ->Arg(5)
    ->Apply(as_a_user_waits);

}  // namespace

BENCHMARK_MAIN();
