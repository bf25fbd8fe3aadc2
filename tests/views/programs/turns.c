/* SPDX-License-Identifier: MIT */
/* Two processes take turns through pipes. Then the parent naps, fails to open a file, and spins. */
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noipa))

static volatile long sink;

KEPT void ping(void) {
  ++sink;
}

KEPT void pong(void) {
  --sink;
}

KEPT void nap(void) {
  usleep(50000); /* at: nap */
  sink = open("/no/such/file", O_RDONLY);
}

KEPT void spin(void) {
  for (int round = 0; round < 2000; ++round) ++sink;
}

int main(void) {
  int there[2];
  int back[2];
  char token = 0;
  if (pipe(there) != 0 || pipe(back) != 0) return 1;
  const pid_t child = fork();
  for (int turn = 0; turn < 3; ++turn) {
    if (child != 0) {
      ping();
      if (write(there[1], &token, 1) != 1 || read(back[0], &token, 1) != 1) return 1;
    } else {
      if (read(there[0], &token, 1) != 1) return 1;
      pong();
      if (write(back[1], &token, 1) != 1) return 1;
    }
  }
  if (child == 0) return 0;
  wait(NULL);
  nap();
  spin();
  return 0;
}
