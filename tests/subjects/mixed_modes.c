// SPDX-License-Identifier: MIT
// Jumps into 32-bit code, which would mean something else as 64-bit code, and back.
#include "subject.h"

extern const char modes_start[], modes_end[];

// Takes its own address, below 4 GiB, in rdi, and uses the rest of that page as its stack.
asm(".text\n"
    "modes_start: mov %rsp, 2048(%rdi); lea 2048(%rdi), %rsp\n"
    "  lea 3f - modes_start(%rdi), %eax; movl $0x33, -4(%rsp); mov %eax, -8(%rsp); sub $8, %rsp\n"
    "  lea 1f - modes_start(%rdi), %eax; push $0x23; push %rax; lretq\n"
    ".code32\n"
    "1: mov $5, %ecx; xor %eax, %eax\n"
    "2: inc %eax; inc %eax; pusha; popa; dec %ecx; jnz 2b\n"
    "  lret\n"
    ".code64\n"
    "3: mov %esp, %esp; mov (%rsp), %rsp; ret\n"
    "modes_end:");

int main(void) {
  char* low = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
  memcpy(low, modes_start, modes_end - modes_start);
  CHECK(((int (*)(char*))low)(low) == 10 && work(1000) == 499500);
}
