/* SPDX-License-Identifier: MIT */
/* Two threads take two locks in opposite orders. */
#include <pthread.h>
#include <stddef.h>

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t bad_luck;

static void* deposit(void* unused) {
  pthread_mutex_lock(&accounts);
  pthread_barrier_wait(&bad_luck);
  pthread_mutex_lock(&ledger);
  return unused;
}

static void* audit(void* unused) {
  pthread_mutex_lock(&ledger);
  pthread_barrier_wait(&bad_luck);
  pthread_mutex_lock(&accounts);
  return unused;
}

int main(void) {
  pthread_t teller, auditor;
  pthread_barrier_init(&bad_luck, NULL, 2);
  pthread_create(&teller, NULL, deposit, NULL);
  pthread_create(&auditor, NULL, audit, NULL);
  return pthread_join(teller, NULL);
}
