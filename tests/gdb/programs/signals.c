// SPDX-License-Identifier: MIT
// Raises SIGUSR1, SIGALRM and a real-time signal, and exits with the sum of those it handled.
#include <signal.h>

volatile int handled;

void on_signal(int number) {
  handled += number;
}

void done(void) {}

int main(void) {
  const int numbers[] = {SIGUSR1, SIGALRM, 40};
  signal(SIGUSR2, on_signal);
  for (int i = 0; i < 3; ++i) signal(numbers[i], on_signal);
  for (int i = 0; i < 3; ++i) raise(numbers[i]);
  done();
  return handled;
}
