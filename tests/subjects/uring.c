// SPDX-License-Identifier: MIT
// io_uring completes requests behind the program's back, also on a worker thread.
#include <liburing.h>

#include "subject.h"

int main(void) {
  struct io_uring ring;
  int ends[2];
  CHECK(io_uring_queue_init(4, &ring, 0) == 0 && pipe(ends) == 0);
  for (int round = 0; round < 10; ++round) {
    char byte = 0;
    io_uring_prep_read(io_uring_get_sqe(&ring), ends[0], &byte, 1, 0);
    struct io_uring_sqe* writing = io_uring_get_sqe(&ring);
    io_uring_prep_write(writing, ends[1], "x", 1, 0);
    writing->flags |= IOSQE_ASYNC;
    CHECK(io_uring_submit(&ring) == 2);
    for (int i = 0; i < 2; ++i) {
      struct io_uring_cqe* done = NULL;
      CHECK(io_uring_wait_cqe(&ring, &done) == 0 && done->res == 1);
      io_uring_cqe_seen(&ring, done);
    }
    CHECK(byte == 'x');
  }
}
