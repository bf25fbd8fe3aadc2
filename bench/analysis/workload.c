/* SPDX-License-Identifier: MIT */
/* Formats and sorts random numbers, at about a million branches a round, and then crashes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { word_count = 6500, word_size = 16 };

static char words[word_count][word_size];
static void (*volatile finish)(void);

static int compare(const void* a, const void* b) {
  return strcmp(a, b);
}

int main(int argc, char** argv) {
  for (long rounds = argc > 1 ? atol(argv[1]) : 1; rounds > 0; rounds--) {
    for (int i = 0; i < word_count; i++) snprintf(words[i], word_size, "%d", rand());
    qsort(words, word_count, word_size, compare);
  }
  finish();
  return 0;
}
