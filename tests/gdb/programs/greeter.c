// SPDX-License-Identifier: MIT
// Shows what it was started with. On a terminal, it then greets each line, read with echo off.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

static void describe(int argc, char** argv) {
  char directory[4096];
  sigset_t blocked;
  int descriptors = 0;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int fd = 3; fd < 64; ++fd) descriptors += fcntl(fd, F_GETFD) >= 0;
  printf("last=%s greeting=%s directory=%s blocked=%d descriptors=%d\n", argv[argc - 1],
         getenv("GREETING"), getcwd(directory, sizeof directory),
         sigismember(&blocked, SIGCHLD) + sigismember(&blocked, SIGTERM), descriptors);
}

int main(int argc, char** argv) {
  struct termios modes;
  char line[64];
  describe(argc, argv);
  if (tcgetattr(STDIN_FILENO, &modes) != 0) return 0;
  modes.c_lflag &= ~ECHO;
  tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  while (puts("name?") >= 0 && fgets(line, sizeof line, stdin) != NULL) {
    tcgetattr(STDIN_FILENO, &modes);
    printf("echo=%d hello %s", (modes.c_lflag & ECHO) != 0, line);
  }
  return 0;
}
