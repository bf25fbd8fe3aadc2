// SPDX-License-Identifier: MIT
// The traced program: it branches, takes signals, migrates, forks, execs and exits at random.
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <string>

#include "stress.hpp"

namespace bts::stress {
namespace {

void branch_about(std::uint64_t times) {
  for (std::uint64_t i = 0; i < times; ++i) asm volatile("");
}

// Fails harmlessly if the CPU is offline.
void move_to_cpu(std::uint64_t cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
}

void exec_again(std::uint64_t seed) {
  execl("/proc/self/exe", "bts_stress", "--subject", std::to_string(seed).c_str(), nullptr);
}

void fork_and_reap() {
  const pid_t child = fork();
  if (child == 0) _exit(0);
  if (child > 0) waitpid(child, nullptr, 0);
}

void act(dice& random) {
  const std::uint64_t choice = random.below(100);
  if (choice < 45) {
    branch_about(random.pick({10, 300, 4000}));
  } else if (choice < 65) {
    raise(SIGUSR1);
  } else if (choice < 80) {
    usleep(random.below(500));
  } else if (choice < 92) {
    move_to_cpu(random.below(2));
  } else if (choice < 94) {
    fork_and_reap();
  } else if (choice < 96) {
    exec_again(random.any());
  } else if (choice < 98) {
    syscall(SYS_exit, 0);
  } else {
    _exit(0);
  }
}

[[noreturn]] void* act_for_ever(void* seed) {
  dice random(reinterpret_cast<std::uint64_t>(seed));
  for (;;) act(random);
}

}  // namespace

void run_subject(std::uint64_t seed) {
  dice random(seed);
  signal(SIGUSR1, [](int) { branch_about(5); });
  for (int threads = random.pick({0, 0, 1, 2}); threads > 0; --threads) {
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 16);
    pthread_t thread;
    pthread_create(&thread, &small_stack, act_for_ever, reinterpret_cast<void*>(random.any()));
  }
  act_for_ever(reinterpret_cast<void*>(random.any()));
}

}  // namespace bts::stress
