// SPDX-License-Identifier: MIT
// One tracer's life: it stops, questions and resumes a subject's threads until one of them ends.
#include <pthread.h>
#include <ptrace_bts.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "requester.hpp"

namespace bts::stress {
namespace {

struct ambush {
  pid_t target;
  useconds_t delay;
};

// The kill comes from another thread, so that it can land in the middle of a request.
void kill_later(pid_t target, useconds_t delay) {
  static ambush plan;
  plan = {target, delay};
  pthread_t thread;
  pthread_create(
      &thread, nullptr,
      [](void*) -> void* {
        usleep(plan.delay);
        board->note(plan.target == getpid() ? occurrence::tracer_death
                                            : occurrence::subject_killed);
        kill(plan.target, SIGKILL);
        return nullptr;
      },
      nullptr);
}

class tracer {
 public:
  explicit tracer(std::uint64_t seed)
      : random_(seed), requests_(random_.any(), !board->unloading) {}

  void run() {
    launch();
    // Without the module too, a stepped thread may get a SIGTRAP once its tracer has gone.
    may_step_ = random_.one_in(3);
    if (may_step_ || random_.one_in(4)) {
      kill_later(subject_, random_.below(400'000));
    } else if (random_.one_in(2)) {
      kill_later(getpid(), random_.below(300'000));
    }
    for (std::uint64_t stops = 5 + random_.below(40); stops > 0 && handle_next_stop();) --stops;
    if (may_step_) kill(subject_, SIGKILL);
    if (random_.one_in(2)) requests_.close_descriptors();
  }

 private:
  void launch() {
    const std::uint64_t seed = random_.any();
    int gate[2];
    if (pipe(gate) != 0) fail("pipe: %m");
    subject_ = fork();
    if (subject_ < 0) fail("fork: %m");
    if (subject_ == 0) {
      char none;
      close(gate[1]);
      if (read(gate[0], &none, 1) != 0) _exit(1);
      run_subject(seed);
    }
    if (!seize(subject_)) fail("PTRACE_SEIZE: %m");
    close(gate[0]);
    close(gate[1]);
  }

  bool seize(pid_t thread) {
    const long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD |
                         (random_.one_in(2) ? PTRACE_O_TRACEEXIT : 0);
    return ptrace(PTRACE_SEIZE, thread, 0, options) == 0 &&
           ptrace(PTRACE_INTERRUPT, thread, 0, 0) == 0;
  }

  // Linux deadlocks a tracer that seizes a thread during an exec, while the exec waits for that
  // tracer to reap another thread (cred_guard_mutex). The tracer's death is the way out.
  void seize_again(pid_t thread) {
    constexpr unsigned patience_seconds = 3;
    signal(SIGALRM, [](int) { kill(getpid(), SIGKILL); });
    alarm(patience_seconds);
    seize(thread);
    alarm(0);
  }

  // False once the subject has ended.
  bool handle_next_stop() {
    int status = 0;
    const pid_t thread = waitpid(-1, &status, __WALL);
    if (thread < 0) return false;
    if (!WIFSTOPPED(status)) {
      check_end(status);
      if (WIFEXITED(status)) board->note(occurrence::subject_exit);
      requests_.use_descriptor();
      return thread != subject_;
    }
    const int event = status >> 16;
    if (event == PTRACE_EVENT_EXEC) board->note(occurrence::subject_exec);
    if (WSTOPSIG(status) == SIGUSR2) board->note(occurrence::signal_stop);
    for (std::uint64_t count = random_.below(random_.pick({10, 100, 600})); count > 0; --count) {
      requests_.request(thread);
      if (random_.one_in(12)) requests_.use_descriptor();
    }
    if (!random_.one_in(10)) requests_.keep_tracing(thread);
    resume(thread, WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0);
    return true;
  }

  void resume(pid_t thread, long signal) {
    if (!may_step_ && random_.one_in(12)) {
      if (ptrace(PTRACE_DETACH, thread, 0, signal) == 0) board->note(occurrence::detach);
      requests_.use_descriptor();
      if (random_.one_in(4)) return;
      seize_again(thread);
      return;
    }
    const auto how = random_.pick(
        {PTRACE_CONT, PTRACE_CONT, PTRACE_SYSCALL, may_step_ ? PTRACE_SINGLESTEP : PTRACE_CONT});
    ptrace(how, thread, 0, signal);
    requests_.use_descriptor();
    if (random_.one_in(4)) ptrace(PTRACE_INTERRUPT, thread, 0, 0);
  }

  dice random_;
  requester requests_;
  pid_t subject_ = 0;
  bool may_step_ = false;
};

}  // namespace

void check_end(int status) {
  if (WIFSIGNALED(status) && WTERMSIG(status) != SIGKILL) {
    fail("a process died of signal %d", WTERMSIG(status));
  }
}

void run_tracer(std::uint64_t seed) {
  while (board->loading) usleep(100'000);
  tracer(seed).run();
  _exit(0);
}

}  // namespace bts::stress
