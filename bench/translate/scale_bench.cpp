// SPDX-License-Identifier: MIT
// What tracing adds for each of many threads or processes, in memory and in time.
// usage: scale_bench [idle | busy | processes]...
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/proc_files.hpp"
#include "support/unique_fd.hpp"

namespace {

struct cost {
  double milliseconds = 0;
  double kib = 0;
};

// Of a process and its descendants, page tables included. Pss counts a shared page once in all.
double kib_of_tree(pid_t pid) {
  const auto text_of = [pid](const std::string& file) {
    const auto text = bts::read_whole_file(bts::proc_path(pid, file));
    if (!text) throw std::runtime_error(text.error().text());
    return *text;
  };
  const std::string rollup = text_of("smaps_rollup");
  double kib = std::stod(rollup.substr(rollup.find("\nPss:") + 5)) +
               static_cast<double>(bts::proc_status(pid).number("VmPTE"));
  std::istringstream children(text_of("task/" + std::to_string(pid) + "/children"));
  for (pid_t child = 0; children >> child;) kib += kib_of_tree(child);
  return kib;
}

// The time that it takes to look at the memory does not count.
cost measure(const std::string& line) {
  using clock = std::chrono::steady_clock;
  std::array<int, 2> input{};
  std::array<int, 2> output{};
  if (pipe2(input.data(), O_CLOEXEC) != 0 || pipe2(output.data(), O_CLOEXEC) != 0)
    throw std::runtime_error("no pipe");
  bts::unique_fd to_crowd(input[1]);
  const bts::unique_fd from_crowd(output[0]);
  const auto start = clock::now();
  const pid_t child = fork();
  if (child == 0) {
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    execl("/bin/sh", "sh", "-c", ("exec " + line).c_str(), nullptr);
    _exit(127);
  }
  close(input[0]);
  close(output[1]);
  char byte = 0;
  if (read(from_crowd.get(), &byte, 1) != 1) throw std::runtime_error("this failed: " + line);
  const auto gathered = clock::now();
  const double kib = kib_of_tree(child);
  const auto released = clock::now();
  to_crowd.reset();
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0)
    throw std::runtime_error("this failed: " + line);
  const std::chrono::duration<double, std::milli> taken =
      gathered - start + (clock::now() - released);
  return {taken.count(), kib};
}

void compare(const std::string& kind, int count) {
  const std::string line = CROWDS " " + kind + " " + std::to_string(count);
  const cost untraced = measure(line);
  const cost traced = measure(BTSTRACE " record -q --source translate -o /dev/null -- " + line);
  std::printf("%-10s %5d %10.0f %10.0f %10.2f %10.0f\n", kind.c_str(), count, untraced.milliseconds,
              traced.milliseconds, (traced.milliseconds - untraced.milliseconds) / count,
              (traced.kib - untraced.kib) / count);
  std::fflush(stdout);
}

}  // namespace

int main(int count, char** arguments) {
  std::vector<std::string> kinds(arguments + 1, arguments + count);
  if (kinds.empty()) kinds = {"idle", "busy", "processes"};
  std::puts("kind       count  native ms  traced ms    ms each   KiB each");
  try {
    for (const std::string& kind : kinds) {
      for (const int size : {200, 2000}) compare(kind, size);
    }
  } catch (const std::exception& failure) {
    std::fprintf(stderr, "scale_bench: %s\n", failure.what());
    return 1;
  }
}
