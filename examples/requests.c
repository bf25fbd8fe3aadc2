/* SPDX-License-Identifier: MIT */
/*
 * Runs a program and prints the last branches of its first thread at each signal, and at its exit.
 * It uses only the ptrace requests of the module ptrace_bts, and no library.
 *
 *   requests PROGRAM [ARG...]
 *
 * Without the module, run it with LD_PRELOAD=libbts-ptrace.so. Or include <bts/ptrace.h>, call
 * bts_ptrace and bts_waitpid, and link with -lbts.
 */
#include <err.h>
#include <errno.h>
#include <ptrace_bts.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ring_records = 1024, branches_shown = 4, own_failure = 125 };

static long request(int number, pid_t pid, void* address, long data) {
  const long answer = ptrace(number, pid, address, data);
  if (answer < 0) err(own_failure, "ptrace request %d", number);
  return answer;
}

/* Returns with the program stopped at its first instruction. */
static pid_t launch(char** command) {
  int status = 0;
  const pid_t pid = fork();
  if (pid < 0) err(own_failure, "fork");
  if (pid == 0) {
    request(PTRACE_TRACEME, 0, NULL, 0);
    execvp(command[0], command);
    err(127, "%s", command[0]);
  }
  if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
    errx(own_failure, "the program did not start");
  request(PTRACE_SETOPTIONS, pid, NULL,
          PTRACE_O_TRACEEXIT | PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL);
  return pid;
}

static void start_recording(pid_t pid) {
  struct ptrace_bts_config config = {
      .size = ring_records * sizeof(struct ptrace_bts_record),
      .flags = PTRACE_BTS_O_ALLOC | PTRACE_BTS_O_TRACE,
  };
  /* A kernel that doesn't know a request answers EIO. */
  if (ptrace(PTRACE_BTS_SIZE, pid, NULL, NULL) < 0 && errno == EIO)
    errx(own_failure,
         "the module is not loaded; try modprobe ptrace_bts, or "
         "LD_PRELOAD=libbts-ptrace.so");
  request(PTRACE_BTS_CONFIG, pid, &config, sizeof config);
}

static void show_branches(pid_t pid) {
  const long held = request(PTRACE_BTS_SIZE, pid, NULL, 0);
  /* Index 0 is the newest record. */
  for (long index = 0; index < held && index < branches_shown; ++index) {
    struct ptrace_bts_record record;
    request(PTRACE_BTS_GET, pid, &record, index);
    if (record.qualifier == PTRACE_BTS_BRANCH)
      printf("  %#llx -> %#llx\n", record.branch.from, record.branch.to);
    else if (record.qualifier == PTRACE_BTS_GAP)
      puts("  gap");
  }
}

int main(int argc, char** argv) {
  if (argc < 2) errx(own_failure, "usage: requests PROGRAM [ARG...]");
  const pid_t pid = launch(argv + 1);
  start_recording(pid);

  for (int pending = 0, status = 0;;) {
    request(PTRACE_CONT, pid, NULL, pending);
    if (waitpid(pid, &status, 0) < 0) err(own_failure, "waitpid");
    if (WIFEXITED(status)) return WEXITSTATUS(status);
    if (WIFSIGNALED(status)) return 128 + WTERMSIG(status);

    const int event = status >> 16;
    pending = event ? 0 : WSTOPSIG(status);
    if (event == PTRACE_EVENT_EXEC) continue;
    if (event == PTRACE_EVENT_EXIT)
      puts("exit");
    else
      printf("signal %d\n", pending);
    show_branches(pid);
    fflush(stdout);
  }
}
