// SPDX-License-Identifier: MIT
// deletes_code WAY PROGRAM: runs code from a file, deletes that, and becomes PROGRAM by one of the
// ways of calling exec.
#include <fcntl.h>

#include "subject.h"

int main(int count, char** arguments) {
  CHECK(count == 3);
  char name[] = "/tmp/deletes_code_XXXXXX";
  const int written = mkstemp(name);
  CHECK(write(written, "\xeb\x00\xc3", 3) == 3 && close(written) == 0);  // jmp +0; ret
  void (*function)(void) =
      mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(name, O_RDONLY), 0);
  function();
  CHECK(unlink(name) == 0);

  char* words[] = {arguments[2], NULL};
  if (strcmp(arguments[1], "execveat") == 0) {
    syscall(SYS_execveat, open(words[0], O_RDONLY), "", words, NULL, AT_EMPTY_PATH);
  } else if (strcmp(arguments[1], "32-bit") == 0) {
    char* low =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
    snprintf(low + 8, 4000, "%s", words[0]);
    *(uint32_t*)low = (uint32_t)(uintptr_t)(low + 8);
    asm volatile("int $0x80" : : "a"(11), "b"(low + 8), "c"(low), "d"(0) : "memory");
  } else {
    execv(words[0], words);
  }
  return 1;
}
