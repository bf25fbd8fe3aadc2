// SPDX-License-Identifier: MIT
// Starts a child as its argument says. The child runs this program again, which exits with 3.
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int child_status;

void in_child(void) {}
void after_exec(void) {}
void in_parent(void) {}

static void* run_again(void* program) {
  execl(program, program, "again", NULL);
  _exit(1);
}

int main(int argc, char** argv) {
  if (argc != 2) return 1;
  if (strcmp(argv[1], "again") == 0) {
    after_exec();
    return 3;
  }
  if (strcmp(argv[1], "thread") == 0) {
    pthread_t other;
    pthread_create(&other, NULL, run_again, argv[0]);
    pthread_join(other, NULL);
  }
  // NOLINTNEXTLINE(bugprone-unsafe-functions): vfork is what is being tested.
  if ((strcmp(argv[1], "vfork") == 0 ? vfork() : fork()) == 0) {
    in_child();
    run_again(argv[0]);
  }
  wait(&child_status);
  in_parent();
  return WEXITSTATUS(child_status) + 1;
}
