// SPDX-License-Identifier: MIT
// Fails, mostly without a signal, in the way that its argument names.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <thread>
#include <vector>

#define APART __attribute__((noipa))

int* volatile nowhere;
volatile long counter;
sigjmp_buf recovery;

APART int port(const std::string& text) {
  return std::stoi(text); /* at: throw */
}

APART int configure() {
  try {
    return port("http");
  } catch (const std::exception&) { /* at: catch */
    return 1;
  }
}

APART void open_settings() {
  if (open("/nonexistent/settings", O_RDONLY) >= 0) return; /* at: open */
  fputs("no settings: ", stderr);                           /* at: complaint */
  fputs("giving up\n", stderr);                             /* at: second complaint */
  exit(4);                                                  /* at: exit */
}

APART void store() {
  *nowhere = 1; /* at: store */
}

APART void work_long() {
  for (long turn = 0; turn < 1'000'000; ++turn) counter = turn;
}

APART void log_and_die(int number) {
  work_long();
  signal(number, SIG_DFL);
  kill(getpid(), number);
}

APART void die_at_once(int number) {
  signal(number, SIG_DFL);
  kill(getpid(), number);
}

struct tidier {
  APART ~tidier() {
    try {
      throw 1;
    } catch (int) {
      counter = 1;
    }
  }
};

APART int parse_long_text() {
  const tidier on_the_way_out;
  return port(std::string(100, 'x'));  // The string has to be destroyed on the way out.
}

APART int promise_not_to_throw() noexcept {
  return parse_long_text();
}

namespace store_front {
APART void complain_then_crash() {
  fputs("about to crash\n", stderr); /* at: last words */
  signal(SIGSEGV, log_and_die);
  store();
}
}  // namespace store_front

APART void recover(int) {
  siglongjmp(recovery, 1);
}

APART int probe() {
  signal(SIGSEGV, recover);
  if (sigsetjmp(recovery, 1) == 0) store();
  work_long();
  exit(5); /* at: exit after probe */
}

APART void free_twice() {
  void* volatile block = malloc(32);
  free(block);
  free(block); /* at: free */
  counter = 0;
}

APART void ping(int depth);

APART void pong(int depth) {
  ping(depth);
  counter = depth;
}

APART void ping(int depth) {
  if (depth > 0) pong(depth - 1);
  store();
  counter = depth;
}

template <typename Table>
APART void serve_requests(const Table& table) {
  counter = table.at("missing").front(); /* at: request */
}

APART void break_own_rule() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_getppid, 0, 1),
      BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0)
    counter = getppid(); /* at: forbidden call */
}

APART void wait_for_work() {
  for (;;) pause();
}

// Is terminated with a pool of idle threads.
APART void run_pool() {
  for (int count = 0; count < 20; ++count) std::thread(wait_for_work).detach();
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    if (task.path().filename() == std::to_string(getpid())) continue;
    for (int number = -1; number != SYS_pause; usleep(100))
      std::ifstream(task.path() / "syscall") >> number;
  }
  raise(SIGTERM);
}

int main(int argc, char** argv) {
  const std::string_view way = argc > 1 ? argv[1] : "";
  if (way == "caught") return configure() != 0;
  if (way == "open") open_settings();
  if (way == "recovered") probe();
  if (way == "pool") run_pool();
  if (way == "free") free_twice();
  if (way == "recursion") ping(100);
  if (way == "handler" && signal(SIGSEGV, log_and_die) != SIG_ERR) store(); /* at: store call */
  if (way == "worker" && signal(SIGSEGV, die_at_once) != SIG_ERR) std::thread(store).join();
  if (way == "noexcept") return promise_not_to_throw();
  if (way == "words") store_front::complain_then_crash();
  if (way == "busy" && fputs("starting\n", stderr) >= 0) work_long();
  if (way == "seccomp") break_own_rule();
  if (way == "server")
    std::thread([] { serve_requests(std::map<std::string, std::vector<int>>()); }).join();
  return 0;
}
