/* SPDX-License-Identifier: MIT */
/* Gets into the trouble that its first argument names. The second is a number of rounds. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))

static int* volatile nowhere;
static volatile long counter;
static long rounds;
static char* program;
static sigjmp_buf recovery;

FRAME static void bug(void) {
  *nowhere = 1;
}

FRAME static void step_before(void) {
  ++counter;
}

FRAME static void work(void) {
  step_before();
  bug();
}

FRAME static void write_log(void) {
  for (counter = 0; counter < rounds; ++counter) continue;
}

static void handle(int signal, void (*handler)(int, siginfo_t*, void*)) {
  struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_NODEFER};
  sigaction(signal, &action, NULL);
}

#define HANDLER(name)                                             \
  FRAME static void name(int number __attribute__((unused)),      \
                         siginfo_t* info __attribute__((unused)), \
                         void* context __attribute__((unused)))

HANDLER(log_and_abort) {
  write_log();
  abort();
}

HANDLER(log_and_raise) {
  write_log();
  signal(number, SIG_DFL);
  raise(number);
}

HANDLER(log_and_return) {
  write_log();
  signal(number, SIG_DFL);
}

HANDLER(log_and_pass_on) {
  write_log();
  handle(number, log_and_abort);
}

FRAME static void panic(void) {
  write_log();
  _exit(2);
}

HANDLER(return_into_panic) {
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] = (greg_t)panic;
}

HANDLER(jump_back) {
  siglongjmp(recovery, 1);
}

FRAME static void probe(void) {
  if (sigsetjmp(recovery, 0) == 0) counter = *nowhere;
}

HANDLER(skip_load) {
  ((ucontext_t*)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

FRAME static void checked_load(void) {
  __asm__ volatile("movl (%%rax), %%ecx" : : "a"(nowhere) : "ecx");
}

HANDLER(probe_and_abort) {
  handle(number, jump_back);
  for (int i = 0; i < 10; ++i) probe();
  handle(number, skip_load);
  for (int i = 0; i < 10; ++i) checked_load();
  write_log();
  abort();
}

/* Makes more events than a thread keeps of records that are gone, then runs another program. */
HANDLER(log_and_execute) {
  for (int i = 0; i < 5000; ++i) {
    munmap(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    if (i == 1000 && info) execl(program, program, "many_events", "0", NULL);
    write_log();
  }
  _exit(2);
}

static void many_events(void) {
  rounds = 10;
  log_and_execute(0, NULL, NULL);
}

static void faults_on_purpose(void) {
  handle(SIGSEGV, skip_load);
  for (long i = 0; i < rounds; ++i) checked_load();
}

static void crash_after_faults_on_purpose(void) {
  faults_on_purpose();
  handle(SIGSEGV, jump_back);
  for (int i = 0; i < 10; ++i) probe();
  handle(SIGSEGV, log_and_abort);
  work();
}

static void crash_at_known_fault(void) {
  faults_on_purpose();
  handle(SIGSEGV, log_and_abort);
  checked_load();
}

static void handled_abort(void) {
  handle(SIGABRT, log_and_return);
  abort();
}

static void child_crashes(void) {
  if (fork() == 0) {
    if (fork() == 0) execl(program, "grandchild", "unhandled", "0", "", "two words", NULL);
    wait(NULL);
    _exit(0);
  }
  wait(NULL);
}

static void calls_fail(void) {
  for (long i = 0; i < rounds; ++i) {
    close(1000);
    dup(1000);
  }
  for (int i = 0; i < 3; ++i) counter = open("/nonexistent/settings", O_RDONLY);
  getppid();
  counter = chdir("/dev/null");
}

FRAME static void* complain(void* unused) {
  counter = writev(2, (struct iovec[]){{"from a ", 7}, {"thread\n", 7}}, 2);
  return unused;
}

static void prints(void) {
  const int sink = open("/dev/null", O_WRONLY);
  dup2(sink, 1);
  dup2(sink, 2);
  for (long i = 0; i < rounds; ++i) dprintf(1, "line %ld\n", i);
  counter = write(sink, "elsewhere", 9);
  pthread_t thread;
  pthread_create(&thread, NULL, complain, NULL);
  pthread_join(thread, NULL);
  counter = write(1, "last\0words", 10);
}

static void child_prints(void) {
  if (fork() == 0) prints();
  wait(NULL);
}

#define CASE(name) {#name, name, NULL}
#define HANDLED_BY(name) {#name, work, name}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*run)(void);
    void (*handler)(int, siginfo_t*, void*);
  } cases[] = {{"unhandled", work, NULL},
               HANDLED_BY(log_and_abort),
               HANDLED_BY(log_and_raise),
               HANDLED_BY(log_and_return),
               HANDLED_BY(log_and_pass_on),
               HANDLED_BY(return_into_panic),
               HANDLED_BY(probe_and_abort),
               HANDLED_BY(log_and_execute),
               CASE(many_events),
               CASE(faults_on_purpose),
               CASE(crash_after_faults_on_purpose),
               CASE(crash_at_known_fault),
               CASE(handled_abort),
               CASE(child_crashes),
               CASE(calls_fail),
               CASE(prints),
               CASE(child_prints)};
  if (argc < 3) return 1;
  program = argv[0];
  rounds = strtol(argv[2], NULL, 10);
  for (size_t i = 0; i < sizeof cases / sizeof *cases; ++i) {
    if (strcmp(argv[1], cases[i].name) != 0) continue;
    if (cases[i].handler) handle(SIGSEGV, cases[i].handler);
    cases[i].run();
    return 0;
  }
  return 1;
}
