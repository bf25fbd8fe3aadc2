/* SPDX-License-Identifier: MIT */
/* Runs a program to its first stop, and counts its branches. */
#include <stdio.h>
#include <stdlib.h>

#include <bts/bts.h>

static void check(bts_error* error) {
  if (!error) return;
  fprintf(stderr, "%s\n", bts_error_message(error));
  exit(1);
}

int main(int argc, const char** argv) {
  bts_session* session = NULL;
  bts_history* history = NULL;
  struct bts_stop stop = {.size = sizeof stop};
  if (argc < 2) return 2;
  check(bts_session_launch(argv + 1, NULL, NULL, &session));
  check(bts_session_resume_all(session));
  check(bts_session_wait(session, &stop));
  check(bts_history_open(bts_session_trace(session), stop.thread, &history));
  printf("libbts %s: %d branches\n", bts_version(), (int)bts_history_size(history));
  bts_history_free(history);
  bts_session_free(session);
  return 0;
}
