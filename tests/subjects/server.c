// SPDX-License-Identifier: MIT
// An echo server with a thread for each connection, and its clients, on loopback.
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>

#include "subject.h"

enum { clients = 16, requests = 500 };

static struct sockaddr_in address = {.sin_family = AF_INET};

static void* serve(void* connection) {
  const int peer = (int)(long)connection;
  for (unsigned asked = 0; recv(peer, &asked, sizeof asked, MSG_WAITALL) == sizeof asked;) {
    const unsigned answer = work(asked);
    CHECK(write(peer, &answer, sizeof answer) == sizeof answer);
  }
  return NULL;
}

static void* ask(void* unused) {
  const int peer = socket(AF_INET, SOCK_STREAM, 0);
  CHECK(connect(peer, (struct sockaddr*)&address, sizeof address) == 0);
  for (unsigned asked = 1; asked <= requests; ++asked) {
    unsigned answer = 0;
    CHECK(write(peer, &asked, sizeof asked) == sizeof asked);
    CHECK(recv(peer, &answer, sizeof answer, MSG_WAITALL) == sizeof answer);
    CHECK(answer == asked * (asked - 1) / 2);
  }
  close(peer);
  return unused;
}

int main(void) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  socklen_t size = sizeof address;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  CHECK(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, clients) == 0);
  CHECK(getsockname(listener, (struct sockaddr*)&address, &size) == 0);
  pthread_t threads[2 * clients];
  for (int i = 0; i < 2 * clients; i += 2) {
    CHECK(pthread_create(&threads[i], NULL, ask, NULL) == 0);
    CHECK(pthread_create(&threads[i + 1], NULL, serve, (void*)(long)accept(listener, NULL, NULL)) ==
          0);
  }
  for (int i = 0; i < 2 * clients; ++i) CHECK(pthread_join(threads[i], NULL) == 0);
}
