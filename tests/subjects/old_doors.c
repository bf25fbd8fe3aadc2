// SPDX-License-Identifier: MIT
// old_doors WAY: gets a way to write to its read-only code, says so, and waits for its input to
// end. Then it rewrites a function three times that way, and runs each version.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>

#include "subject.h"

// Like Docker's default: a list of what is allowed, with an errno for the rest.
static void enter_container(void) {
  static struct sock_filter rules[1000] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr))};
  unsigned short length = 1;
  for (unsigned number = 0; number < 450; ++number) {
    if (number == SYS_mount || number == SYS_bpf || number == SYS_clone3) continue;
    rules[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1);
    rules[length++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW);
  }
  rules[length++] = (struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM);
  const struct sock_fprog filter = {length, rules};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
}

// Where it does not, as in Debian's newest kernels, that door does not exist.
static int memory_file_overrides_protection(void) {
  void* page = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  const int memory = open("/proc/self/mem", O_RDWR);
  const int overrides = pwrite(memory, "", 1, (off_t)page) == 1;
  close(memory);
  return overrides;
}

int main(int count, char** arguments) {
  CHECK(count == 2);
  const char* way = arguments[1];
  char name[] = "/tmp/old_doors_XXXXXX";
  const int file = mkstemp(name);
  CHECK(file >= 0 && ftruncate(file, 4096) == 0);
  int (*function)(void) = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
  const int by_memory = strcmp(way, "memory") == 0 && memory_file_overrides_protection();
  const int door = by_memory ? open("/proc/self/mem", O_RDWR) : dup(file);
  char* view =
      strcmp(way, "mapping") == 0 ? mmap(NULL, 4096, PROT_READ, MAP_SHARED, file, 0) : NULL;
  close(file);
  if (view != NULL) close(door);
  if (strcmp(way, "container") == 0) enter_container();

  char byte = 0;
  CHECK(write(STDOUT_FILENO, &byte, 1) == 1 && read(STDIN_FILENO, &byte, 1) == 0);
  CHECK(view == NULL || mprotect(view, 4096, PROT_READ | PROT_WRITE) == 0);
  for (char answer = 1; answer <= 3; ++answer) {
    const char code[] = {(char)0xb8, answer, 0, 0, 0, (char)0xc3};  // mov eax, answer; ret
    if (view != NULL) memcpy(view, code, sizeof code);
    CHECK(view != NULL ||
          pwrite(door, code, sizeof code, by_memory ? (off_t)function : 0) == sizeof code);
    CHECK(function() == answer);
  }
  unlink(name);
}
