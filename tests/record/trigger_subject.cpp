// SPDX-License-Identifier: MIT
// Calls functions for triggers to fire at. The first argument names one of the scenes in main().
#include <dlfcn.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string_view>

#include <bts/snapshot.h>

#define WHOLE extern "C" [[gnu::noinline, gnu::used]]

namespace {

// The tests' limit is half of this.
constexpr long slow_ms = 400;
enum class exit_by { returning, jumping, throwing, switching };

std::jmp_buf way_out;
ucontext_t main_context, other_context;
volatile int counter;

void sleep_for(long milliseconds) {
  timespec left{0, milliseconds * 1'000'000};
  while (milliseconds > 0 && nanosleep(&left, &left) != 0) {
  }
}

}  // namespace

WHOLE void serve(long milliseconds, exit_by how = exit_by::returning) {
  sleep_for(milliseconds);
  if (how == exit_by::jumping) std::longjmp(way_out, 1);
  if (how == exit_by::throwing) throw 1;
  if (how == exit_by::switching) swapcontext(&other_context, &main_context);
  counter = counter + 1;  // The line to stop at.
}

WHOLE void idle(long milliseconds, exit_by /*how*/) {
  sleep_for(milliseconds);
  counter = 0;
}

WHOLE void hand_over(long milliseconds) {
  serve(milliseconds);  // A tail call.
}

// Only the outermost call is slow.
WHOLE int recurse(int depth, long milliseconds) {
  sleep_for(milliseconds);
  const int below = depth > 0 ? recurse(depth - 1, 0) : 0;
  counter = below;
  return below + 1;
}

// Its caller keeps a value in each register that a tripwire uses, and in the flags.
asm(R"(
  .text
  .globl keeps_all, loses_nothing, counts_down
  .type keeps_all, @function
keeps_all:
  ret
  .size keeps_all, . - keeps_all
loses_nothing:
  mov $1, %eax; mov $2, %ecx; mov $3, %edx; mov $4, %esi; mov $5, %edi
  mov $6, %r8d; mov $7, %r9d; mov $8, %r10d; mov $0x7fffffff, %r11d
  add $1, %r11d
  stc
  call keeps_all
  jno 1f; jnc 1f; jns 1f; jz 1f
  .irp other, %rcx, %rdx, %rsi, %rdi, %r8, %r9, %r10, %r11
  shl $4, %rax; xor \other, %rax
  .endr
1:ret
  .type counts_down, @function
counts_down:
  dec %edi
  jnz counts_down
  ret
  .size counts_down, . - counts_down
)");
extern "C" unsigned long loses_nothing();
extern "C" void counts_down(int rounds);

namespace {

// Both calls have one return address, and one place on the stack for it.
[[gnu::noipa]] void call_through(void (*function)(long, exit_by), long milliseconds, exit_by how) {
  function(milliseconds, how);
  counter = 0;
}

void leave_early() {
  if (setjmp(way_out) == 0) call_through(serve, 0, exit_by::jumping);
  call_through(idle, slow_ms, exit_by::returning);
  if (setjmp(way_out) == 0) call_through(serve, 0, exit_by::jumping);
  sleep_for(slow_ms);
  call_through(serve, 0, exit_by::returning);
}

void throw_through() {
  try {
    call_through(serve, slow_ms, exit_by::throwing);
  } catch (int) {
    call_through(serve, 0, exit_by::returning);
  }
}

void switch_stacks() {
  static char stack[1 << 16];
  getcontext(&other_context);
  other_context.uc_stack = {stack, 0, sizeof stack};
  other_context.uc_link = &main_context;
  makecontext(&other_context, [] { call_through(serve, 0, exit_by::switching); }, 0);
  swapcontext(&main_context, &other_context);
  serve(0);
  sleep_for(slow_ms);
  swapcontext(&main_context, &other_context);
}

void run_threads() {
  pthread_t threads[4];
  const auto work = [](void* is_slow) -> void* {
    for (int round = 0; round < 100; ++round) serve(is_slow && round == 50 ? slow_ms : 0);
    return nullptr;
  };
  for (pthread_t& thread : threads)
    pthread_create(&thread, nullptr, work, &thread == &threads[2] ? threads : nullptr);
  for (const pthread_t thread : threads) pthread_join(thread, nullptr);
}

bool survives_signals(long calls) {
  std::signal(SIGALRM, [](int) { counter = static_cast<int>(loses_nothing()); });
  const itimerval often{{0, 500}, {0, 500}};
  setitimer(ITIMER_REAL, &often, nullptr);
  for (long call = 0; call < calls; ++call)
    if (loses_nothing() != (0x123456780 ^ 0x80000000)) return false;
  return true;
}

void start_children(char* self) {
  if (fork() == 0) {
    serve(0);
    execl(self, self, "calls", "1", nullptr);
  }
  wait(nullptr);
}

void use_plugin(const char* path) {
  for (int round = 0; round < 2; ++round) {
    void* plugin = dlopen(path, RTLD_NOW);
    counter = reinterpret_cast<int (*)()>(dlsym(plugin, "answer"))();
    dlclose(plugin);
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view scene = argc > 1 ? argv[1] : "";
  const long number = argc > 2 ? std::atol(argv[2]) : 0;
  if (scene == "calls")
    for (long call = 0; call < number; ++call) serve(0);
  if (scene == "one_slow")
    for (long call = 0; call < number; ++call) hand_over(call == number / 2 ? slow_ms : 0);
  if (scene == "recursion") counter = recurse(static_cast<int>(number), slow_ms);
  if (scene == "loop") counts_down(5);
  if (scene == "longjmp") leave_early();
  if (scene == "exception") throw_through();
  if (scene == "switch") switch_stacks();
  if (scene == "threads") run_threads();
  if (scene == "signals" && !survives_signals(number)) return 1;
  if (scene == "children") start_children(argv[0]);
  if (scene == "plugin") use_plugin(argv[2]);
  if (scene == "server")
    for (int order = 0; (order = std::getchar()) != EOF;) serve(order == 's' ? slow_ms : 0);
  if (scene == "ask") {
    bts_snapshot(argv[2]);
    bts_snapshot(nullptr);
  }
  if (scene == "confined") {
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT);
    bts_snapshot("confined");
    syscall(SYS_exit, 0);
  }
  return 0;
}
