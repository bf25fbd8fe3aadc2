// SPDX-License-Identifier: MIT
// Times whole commands untraced, under btstrace, and under valgrind or strace, and prints the
// ratios. usage: slowdown_bench [WORKLOAD...]
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>

#include <bts/trace_file.hpp>

namespace {

constexpr std::size_t rounds = 5;
constexpr std::size_t short_rounds = 51;
constexpr std::size_t thread_rounds = 21;  // Work on all cores at once feels other load the most.
constexpr std::size_t long_workloads = 6;

const std::string ring_prefix = BTSTRACE " record --source translate -o ring.bts -- ";
const std::string all_prefix = BTSTRACE " record --source translate --all -o all.bts -- ";
const std::string sched_prefix = BTSTRACE " record --source translate --sched -o ring.bts -- ";
const std::string timed_prefix = BTSTRACE " record --source translate --time-calls -o ring.bts -- ";
const std::string requests_prefix = OWN_TRACER " ";
const std::string valgrind_prefix = "valgrind -q --tool=none ";
// What ptrace itself costs: it stops only for signals, new threads and processes, and exec.
const std::string strace_prefix = "strace -f --seccomp-bpf -e trace=execve -e signal=none ";

struct timing {
  double seconds = 0;
  double peak_mib = 0;  // Of the largest process.
};

timing run(const std::string& line) {
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = fork();
  if (child == 0) {
    const int nowhere = open("/dev/null", O_RDWR);
    for (int descriptor = 0; descriptor < 3; ++descriptor) dup2(nowhere, descriptor);
    execl("/bin/sh", "sh", "-c", ("exec " + line).c_str(), nullptr);
    _exit(127);
  }
  int status = 0;
  rusage usage{};
  if (wait4(child, &status, 0, &usage) != child || status != 0) {
    throw std::runtime_error("this failed: " + line);
  }
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  return {taken.count(), static_cast<double>(usage.ru_maxrss) / 1024};
}

// The lines take turns, so that a change in the machine's speed affects them alike.
std::vector<timing> medians(const std::vector<std::string>& lines, std::size_t count = rounds) {
  std::vector<std::vector<timing>> samples(lines.size());
  for (std::size_t i = 0; i < count * lines.size(); ++i) {
    samples[i % lines.size()].push_back(run(lines[i % lines.size()]));
  }
  std::vector<timing> middle;
  for (std::vector<timing>& taken : samples) {
    std::sort(taken.begin(), taken.end(), [](auto a, auto b) { return a.seconds < b.seconds; });
    middle.push_back(taken[count / 2]);
  }
  return middle;
}

double bytes_per_branch(const std::string& path) {
  const auto file = bts::trace_file::open(path);
  if (!file) throw std::runtime_error(file.error().text());
  double records = 0;
  for (const bts::thread_info& thread : file->threads()) records += file->records(thread.id).size();
  return static_cast<double>(std::filesystem::file_size(path)) / records;
}

// The names and command lines in a table: those chosen, or all.
std::vector<std::pair<std::string, std::string>> read_workloads(
    const char* path, const std::vector<std::string>& chosen) {
  std::vector<std::pair<std::string, std::string>> found;
  std::ifstream table(path);
  for (std::string row; std::getline(table, row);) {
    const std::string name = row.substr(0, row.find('\t'));
    if (row.starts_with('#') ||
        (!chosen.empty() && !std::count(chosen.begin(), chosen.end(), name)))
      continue;
    found.emplace_back(name, row.substr(name.size() + 1));
  }
  return found;
}

void compare_system_work(const std::vector<std::string>& chosen) {
  std::puts("workload  native ms   ring ms    ring  strace --sched");
  for (const auto& [name, line] : read_workloads("system.tsv", chosen)) {
    const auto taken =
        medians({line, ring_prefix + line, strace_prefix + line, sched_prefix + line}, 3);
    std::printf("%-8s %10.1f %9.1f %7.2f %7.2f %7.2f\n", name.c_str(), taken[0].seconds * 1000,
                taken[1].seconds * 1000, taken[1].seconds / taken[0].seconds,
                taken[2].seconds / taken[0].seconds, taken[3].seconds / taken[0].seconds);
    std::fflush(stdout);
  }
}

void compare_workloads(const std::vector<std::string>& chosen) {
  std::puts("workload  native ms   ring ms    ring   --all  valgrind  --all B/branch  --all MiB");
  std::array<double, 3> log_sums{};
  std::size_t measured = 0;
  for (const auto& [name, line] : read_workloads("commands.tsv", chosen)) {
    const auto quick =
        medians({line, ring_prefix + line}, run(line).seconds < 0.1 ? short_rounds : rounds);
    const timing all = medians({all_prefix + line}, 3)[0];
    const std::array ratios{quick[1].seconds / quick[0].seconds, all.seconds / quick[0].seconds,
                            run(valgrind_prefix + line).seconds / quick[0].seconds};
    std::printf("%-8s %10.1f %9.1f %7.2f %7.2f %9.2f %15.3f %10.0f\n", name.c_str(),
                quick[0].seconds * 1000, quick[1].seconds * 1000, ratios[0], ratios[1], ratios[2],
                bytes_per_branch("all.bts"), all.peak_mib);
    for (std::size_t i = 0; i < ratios.size(); ++i) log_sums[i] += std::log(ratios[i]);
    if (++measured == long_workloads && chosen.empty()) {
      std::printf("%-29s %7.2f %7.2f %9.2f\n", "geometric mean of those",
                  std::exp(log_sums[0] / long_workloads), std::exp(log_sums[1] / long_workloads),
                  std::exp(log_sums[2] / long_workloads));
    }
    std::fflush(stdout);
  }
}

void compare_slower_ways(const std::vector<std::string>& chosen) {
  std::puts("workload  native ms  --time-calls  <bts/ptrace.h>");
  auto workloads = read_workloads("commands.tsv", chosen);
  workloads.resize(std::min(workloads.size(), long_workloads));
  for (const auto& [name, line] : workloads) {
    const auto taken = medians({line, timed_prefix + line, requests_prefix + line}, 3);
    std::printf("%-8s %10.1f %13.2f %15.2f\n", name.c_str(), taken[0].seconds * 1000,
                taken[1].seconds / taken[0].seconds, taken[2].seconds / taken[0].seconds);
    std::fflush(stdout);
  }
}

void compare_threads() {
  const auto taken = medians({TWO_THREADS " 1", ring_prefix + TWO_THREADS " 1", TWO_THREADS " 2",
                              ring_prefix + TWO_THREADS " 2"},
                             thread_rounds);
  std::printf("one busy thread %.2f, two %.2f\n", taken[1].seconds / taken[0].seconds,
              taken[3].seconds / taken[2].seconds);
}

}  // namespace

int main(int count, char** arguments) {
  std::string scratch = std::filesystem::temp_directory_path() / "bts-slowdown-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return 1;
  int status = 0;
  try {
    std::filesystem::copy(WORKLOADS, scratch);
    std::filesystem::current_path(scratch);
    setenv("PYTHONHASHSEED", "0", 1);
    setenv("LC_ALL", "C", 1);
    run("./make_inputs.py");
    compare_workloads({arguments + 1, arguments + count});
    compare_slower_ways({arguments + 1, arguments + count});
    std::filesystem::copy(SYSTEM_WORK, "system");
    compare_system_work({arguments + 1, arguments + count});
    if (count == 1) compare_threads();
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "slowdown_bench: %s\n", failure.what());
    status = 1;
  }
  std::filesystem::remove_all(scratch);
  return status;
}
