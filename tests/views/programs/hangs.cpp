// SPDX-License-Identifier: MIT
// Hangs, or crashes beside other threads, in the way that its first argument names. It creates the
// file "asleep" once all its threads sleep. The second argument is how many branches lie between a
// lock and the wait.
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#define KEPT __attribute__((noinline))

std::mutex accounts;
std::mutex ledger;
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t never = PTHREAD_COND_INITIALIZER;
pthread_barrier_t both;
volatile long sink;
long rounds;
int* volatile setting;
std::atomic<bool> is_cleared;

KEPT void work() {
  for (long round = 0; round < rounds; ++round) sink = sink + round;
  pthread_barrier_wait(&both);
}

KEPT void deposit() {
  const std::lock_guard first(accounts); /* at: deposit_takes */
  work();
  const std::lock_guard second(ledger); /* at: deposit_waits */
  sink = 1;
}

KEPT void audit() {
  const std::lock_guard first(ledger); /* at: audit_takes */
  work();
  const std::lock_guard second(accounts); /* at: audit_waits */
  sink = 2;
}

KEPT void transfer(pthread_mutex_t* from, pthread_mutex_t* to, const timespec* deadline) {
  pthread_mutex_lock(from); /* at: transfer_takes */
  work();
  if (deadline)
    pthread_mutex_timedlock(to, deadline);
  else
    pthread_mutex_lock(to);
  sink = 3;
}

KEPT void walk_hand_over_hand(pthread_mutex_t* locks) {
  pthread_mutex_lock(&locks[0]);
  pthread_mutex_lock(&locks[1]); /* at: second_hand */
  pthread_mutex_unlock(&locks[0]);
  work();
  pthread_mutex_lock(&locks[2]);
  sink = 5;
}

KEPT void write_table() {
  pthread_rwlock_wrlock(&table); /* at: table_taken */
  work();
  sink = pause();
}

KEPT void forget_to_unlock() {
  accounts.lock(); /* at: forgets */
  sink = 4;
}

KEPT void clear_setting() {
  setting = nullptr;
  is_cleared = true;
}

KEPT int use_setting() {
  return *setting; /* at: use */
}

namespace {

void wait_until_others_sleep(pid_t pid) {
  const std::string own = std::to_string(gettid());
  for (int quiet_looks = 0; quiet_looks < 3; usleep(10'000)) {
    ++quiet_looks;
    for (const auto& task :
         std::filesystem::directory_iterator("/proc/" + std::to_string(pid) + "/task")) {
      std::string status;
      std::getline(std::ifstream(task.path() / "stat"), status);
      if (task.path().filename() != own && status.find(") S ") == std::string::npos)
        quiet_looks = 0;
    }
  }
}

// From a process of its own, so that the program has no thread but those that hang. On the way the
// program gets a SIGCHLD, so one of its waits has been interrupted and made again.
void announce_when_asleep(std::initializer_list<pid_t> processes) {
  if (fork() != 0) return;
  for (const pid_t pid : processes) wait_until_others_sleep(pid);
  if (const pid_t first = getpid(); fork() == 0) {
    while (getppid() == first) usleep(1000);
    for (const pid_t pid : processes) wait_until_others_sleep(pid);
    close(open("asleep", O_CREAT | O_WRONLY, 0600));
  }
  _exit(0);
}

void lock_after_fork() {
  forget_to_unlock();
  if (fork() == 0) {
    announce_when_asleep({getpid(), getppid()});
    accounts.lock();
  }
  wait(nullptr);
}

void transfer_both_ways(std::string_view way) {
  pthread_mutexattr_t kind;
  pthread_mutexattr_init(&kind);
  if (way == "robust") pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
  if (way == "recursive") pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
  auto* locks = new pthread_mutex_t[2];
  pthread_mutex_init(&locks[0], &kind);
  pthread_mutex_init(&locks[1], &kind);
  const timespec deadline{time(nullptr) + 600, 0};
  std::thread other(transfer, &locks[0], &locks[1], way == "timed" ? &deadline : nullptr);
  transfer(&locks[1], &locks[0], nullptr);
}

void wait_in_many_ways() {
  static int ends[2];
  if (pipe(ends) != 0) std::abort();
  std::thread([] { sink = read(ends[0], &rounds, 1); }).detach();
  std::thread([] { sleep(600); }).detach();
  std::thread([] { poll(nullptr, 0, 600'000); }).detach();
  std::thread([] {
    pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&own);
    pthread_cond_wait(&never, &own);
  }).detach();
  std::thread(write_table).detach();
  work();
  pthread_rwlock_rdlock(&table);
}

int race() {
  std::thread([] { pause(); }).detach();
  wait_until_others_sleep(getpid());
  std::thread([] {
    clear_setting();
    // Few branches for the time, so that the history reaches back to the call.
    for (;;) asm volatile(".rept 2048; pause; .endr");
  }).detach();
  while (!is_cleared) usleep(1000);
  return use_setting();
}

}  // namespace

int main(int count, char** arguments) {
  const std::string_view way = count > 1 ? arguments[1] : "";
  rounds = count > 2 ? std::atol(arguments[2]) : 0;
  pthread_barrier_init(&both, nullptr, 2);
  if (way == "race") return race();
  if (way == "forked") lock_after_fork();
  announce_when_asleep({getpid()});
  if (way == "globals") {
    std::thread teller(deposit);
    std::thread auditor(audit);
    teller.join();
  } else if (way == "self") {
    forget_to_unlock();
    accounts.lock();
  } else if (way == "exited") {
    std::thread(forget_to_unlock).join();
    accounts.lock();
  } else if (way == "hands") {
    auto* locks = new pthread_mutex_t[3]();
    std::thread other(walk_hand_over_hand, locks);
    transfer(&locks[2], &locks[1], nullptr);
  } else if (way == "many") {
    wait_in_many_ways();
  } else {
    transfer_both_ways(way);
  }
}
