// SPDX-License-Identifier: MIT
// Pieces of code, each with the records that it must leave. A scenario stops with int3 before
// its first instruction, and again after its last; it never returns. NAME_records lists what is
// expected, and ends with a zero qualifier. The binary is linked below 4 GiB.
#include <asm/unistd_64.h>

#define TF 0x100
#define USER32_CS 0x23
#define USER_DS 0x2b
#define USER_CS 0x33
#define LDT_CS 0x07
#define VSYSCALL_TIME 0xffffffffff600400

.macro label name
  .globl \name
\name:
.endm

.macro record qualifier, first, second
  .pushsection .rodata
  .quad \qualifier, \first, \second
  .popsection
.endm

.macro scenario name
  .pushsection .rodata
  .balign 8
  label \name\()_records
  .popsection
  label \name
  int3
.endm

.macro finish
  int3
  ud2
  record 0, 0, 0
.endm

// The instruction that follows branches to `to`.
.macro taken to
  record 1, .Lfrom\@, \to
.Lfrom\@:
.endm

// Dies of SIGILL if `where` holds the trap flag. It does not branch otherwise.
.macro require_no_tf where
  testq $TF, \where
  jnz failed
.endm

  .text
failed:
  ud2

label make_calls
  mov %rdi, %rcx
  int3
label calls_call
  call calls_return
label calls_loop
  loop calls_call
  int3
label calls_return
  ret

scenario near_forms
  taken 1f; jmp 1f
1:taken 1f; {disp32} jmp 1f
  nop
1:xor %eax, %eax
  jnz failed
  taken 1f; jz 1f
1:jnz 1f
1:taken 1f; {disp32} jz 1f
1:taken 1f; call 1f
1:push $1f
  taken 1f; ret $8
1:mov $1f, %r9
  taken 1f; notrack jmp *%r9
1:push $1f
  taken 1f; call *(%rsp)
1:push $1f
  taken 1f; rep ret
1:taken 1f; bnd jmp 1f
1:taken 1f; .byte 0x2e, 0x3e, 0x48; jmp 1f
1:incl (%rsp)
  push (%rsp)
  finish

scenario counting_forms
  mov $3, %ecx
  taken 1f; taken 1f
1:loop 1b
  taken 1f; jrcxz 1f
1:movabs $1 << 32, %rcx
  jrcxz 1f
1:taken 1f; jecxz 1f
1:inc %rcx
  addr32 loop 1f
1:mov $9, %ecx
  xor %eax, %eax
  loopne 1f
1:taken 1f; loope 1f
1:inc %eax
  loope 1f
1:taken 1f; loopne 1f
1:finish

scenario not_branches
  lea -256(%rsp), %rdi
  mov $100, %ecx
  rep stosb
  mov $__NR_getpid, %eax
  syscall
  require_no_tf %r11
  mov $20, %eax // getpid
  int $0x80
  taken 1f; jmp 1f
1:mov $__NR_sched_yield, %eax
  syscall
  syscall
  taken 1f; jmp 1f
1:finish

// Every condition under every combination of CF, PF, ZF, SF and OF. Whichever way the processor
// decides, exactly one of each pair branches.
label all_conditions
  int3
  .set bits, 0
  .rept 32
  push $(bits & 1) | (bits & 2) << 1 | (bits & 12) << 4 | (bits & 16) << 7
  popf
  .irp condition, o, no, b, ae, e, ne, be, a, s, ns, p, np, l, ge, le, g
  j\condition 1f
  jmp 1f
1:
  .endr
  .set bits, bits + 1
  .endr
  int3

scenario far_forms
  mov $low_stack, %esp
  push $USER_CS
  push $1f
  taken 1f; lretq
1:movl $1f, far_pointer
  taken 1f; lcall *far_pointer
1:movl $1f, far_pointer
  taken 1f; ljmp *far_pointer
1:mov %rsp, %rax
  push $USER_DS
  push %rax
  pushf
  push $USER_CS
  push $1f
  taken 1f; iretq
1:taken 1f; jmp 1f
1:finish

scenario compatibility_mode
  mov $low_stack, %esp
  push $USER32_CS
  push $1f
  taken 1f; lretq
  .code32
1:mov $0x10000, %ecx
  inc %eax // a REX prefix in 64-bit code
  taken 1f; jcxz 1f
1:jecxz 1f
1:taken 1f; lcall $USER32_CS, $1f
1:push %ss
  pop %ss
  taken 1f; jmp 1f
1:taken 1f; ljmp $USER_CS, $1f
  .code64
1:finish

// Entry 0 of the LDT must be a 16-bit code segment based at segment_base.
scenario based_segment
  mov $low_stack, %esp
  push $LDT_CS
  push $0
  taken 0; lretq
  .code16
label segment_base
  mov $0x10000, %ecx
2:jcxz 1f
  record 1, 2b-segment_base, 1f-segment_base
1:jecxz 1f
1:ljmpl $USER_CS, $1f
  record 1, 1b-segment_base, 1f
  .code64
1:finish

scenario flag_instructions
  pushf
  require_no_tf (%rsp)
  popf
  taken 1f; jmp 1f
1:push $0
  pushfw
  require_no_tf (%rsp)
  popfw
  taken 1f; jmp 1f
1:finish

scenario stack_segment_loads
  mov %ss, %ebx
  mov %ebx, %ss
  taken 1f; jmp 1f
1:push %rbx
  mov (%rsp), %ss
  taken 1f; call 1f
1:mov %ebx, %ss
  nop
  taken 1f; jmp 1f
1:mov %ebx, %ss
  pushf
  require_no_tf (%rsp)
  mov $__NR_getpid, %eax
  mov %ebx, %ss
  syscall
  require_no_tf %r11
  mov %ebx, %ss
  mov %ebx, %ss
  taken 1f; jmp 1f
1:finish

scenario unmapped_target
  xor %eax, %eax
  taken 0; call *%rax
  finish

scenario kernel_target
  mov $0xffffffff81000000, %rax
  taken 0xffffffff81000000; jmp *%rax
  finish

scenario faulting_branch
  taken 1f; jmp 1f
1:jmp *0x1000
  finish

// The test may take away, or protect, the three pages from far_pages on.
scenario distant_pages
  xor %eax, %eax
  taken far_pages; jmp far_pages
  .balign 4096
label far_pages
  taken 1f; jmp 1f
  .org far_pages + 4095
1:taken 1f; {disp32} jz 1f // its opcode straddles two pages
  .org far_pages + 2 * 4096
1:mov $__NR_getpid, %eax
  taken 1f; jmp 1f
1:syscall
  require_no_tf %r11
  taken 1f; jmp 1f
  .balign 4096
1:finish

// Takes the thread's struct rseq. The sequence branches inside itself, and starts again if aborted.
label restartable
  int3
label rseq_retry
  movq $rseq_declaration, 8(%rdi)
label rseq_start
  mov $5, %ecx
1:loop 1b
  incq watched
label rseq_end
  jmp 1f
1:int3
  .long 0x53053053 // glibc's signature
label rseq_abort
  jmp rseq_retry

scenario vsyscall
  mov $VSYSCALL_TIME, %rax
  xor %edi, %edi
  taken VSYSCALL_TIME; call *%rax
  record 4, 3, VSYSCALL_TIME
  taken 1f; jmp 1f
1:finish

scenario watched_store
  taken 1f; jmp 1f
1:incq watched
label after_store
  taken 1f; jmp 1f
1:nop
label at_breakpoint
  taken 1f; jmp 1f
1:finish

// Sets the trap flag for three instructions.
label own_trap_flag
  pushf
  pushf
  orq $TF, (%rsp)
  popf
label own_trap_flag_jump
  jmp 1f
1:nop
  popf
  ret

  .data
far_pointer:
  .long 0
  .word USER_CS
  .balign 8
label watched
  .quad 0

  .section .rodata
  .balign 4096
label rseq_declaration
  .long 0, 0
  .quad rseq_start, rseq_end - rseq_start, rseq_abort
  .balign 4096

  .bss
  .balign 16
  .skip 4096
low_stack:

  .section .note.GNU-stack, "", @progbits
