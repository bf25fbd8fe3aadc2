// SPDX-License-Identifier: MIT
// Every way of leaving a function. After each, `after` must appear under the right caller.
#include <ucontext.h>

#include <csetjmp>
#include <csignal>
#include <initializer_list>

#define APART __attribute__((noipa))

static volatile int counter;
static std::jmp_buf jump_buffer;
static sigjmp_buf signal_buffer;
static ucontext_t scheduler_context, worker_contexts[2];
static char worker_stacks[2][32768];

static inline __attribute__((always_inline)) void keep_frame() {
  counter = counter + 1;
}

APART void after() {
  keep_frame();
}

APART void tail_end() {
  after();
  keep_frame();
}
APART void tail_middle() {
  tail_end();
}
APART void tail_calls() {
  tail_middle();
  after();
  keep_frame();
}

APART void jump_out() {
  std::longjmp(jump_buffer, 1);
}
// Of three frames of one function, the outermost is jumped to.
APART void long_jumps(int depth) {
  if (depth == 0 && setjmp(jump_buffer) != 0)
    after();
  else if (depth == 2)
    jump_out();
  else
    long_jumps(depth + 1);
  keep_frame();
}

APART void thrower() {
  throw 1;
}
APART void rethrower() {
  try {
    thrower();
  } catch (int) {
    throw;
  }
}
// The same for an exception.
APART void exceptions(int depth) {
  if (depth == 0) {
    try {
      exceptions(1);
    } catch (int) {
      after();
    }
  } else if (depth == 2) {
    thrower();
  } else {
    exceptions(depth + 1);
  }
  keep_frame();
}

APART void returning_handler(int) {
  after();
  keep_frame();
}
APART void jumping_handler(int) {
  siglongjmp(signal_buffer, 1);
}
APART void interrupted() {
  asm volatile("int3");
  keep_frame();
}
APART void signals() {
  std::signal(SIGTRAP, returning_handler);
  interrupted();
  std::signal(SIGTRAP, jumping_handler);
  if (sigsetjmp(signal_buffer, 1) == 0) interrupted();
  after();
  keep_frame();
}

APART void yield(int worker) {
  swapcontext(&worker_contexts[worker], &scheduler_context);
  keep_frame();
}
APART void first_worker() {
  yield(0);
  after();
  keep_frame();
}
APART void second_worker() {
  yield(1);
  tail_end();
  keep_frame();
}
APART void stack_switches() {
  for (const int worker : {0, 1}) {
    ucontext_t& context = worker_contexts[worker];
    getcontext(&context);
    context.uc_stack = {worker_stacks[worker], 0, sizeof worker_stacks[worker]};
    context.uc_link = &scheduler_context;
    makecontext(&context, worker == 0 ? first_worker : second_worker, 0);
  }
  for (const int worker : {0, 1, 1, 0}) swapcontext(&scheduler_context, &worker_contexts[worker]);
  after();
  keep_frame();
}

namespace shapes {
struct square {
  [[nodiscard]] APART int area(int scale) const { return side * side * scale; }
  int side = 3;
};
}  // namespace shapes

int main(int argc, char** argv) {
  if (argc > 1 && *argv[1] == 'r') rethrower();
  if (argc > 1) thrower();
  tail_calls();
  long_jumps(0);
  exceptions(0);
  signals();
  stack_switches();
  return shapes::square().area(0);
}
