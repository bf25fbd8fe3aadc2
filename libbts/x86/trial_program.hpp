// SPDX-License-Identifier: MIT
// The program that probe() traces. It runs at any address, and needs no memory besides its code.
#pragma once

#include <cstdint>

namespace bts::trial_program {

inline constexpr std::uint64_t branches = 9;
inline constexpr int exit_status = 42;

// It does each thing that stops a thread for its tracer in an ordinary run. The child takes the
// same path, on which its wait fails at once.
// clang-format off
inline constexpr std::uint8_t code[] = {
    0x48, 0x8d, 0x3d, 0, 0, 0, 0,           //     lea (%rip), %rdi
    0x48, 0x81, 0xe7, 0, 0xf0, 0xff, 0xff,  //     and $-4096, %rdi
    0xbe, 0, 0x10, 0, 0,                    //     mov $4096, %esi
    0xba, 5, 0, 0, 0,                       //     mov $PROT_READ | PROT_EXEC, %edx
    0xb8, 10, 0, 0, 0, 0x0f, 0x05,          //     mov $SYS_mprotect, %eax; syscall
    0xb8, 57, 0, 0, 0, 0x0f, 0x05,          //     mov $SYS_fork, %eax; syscall
    0x83, 0xcf, 0xff,                       //     or $-1, %edi
    0x31, 0xf6, 0x31, 0xd2,                 //     xor %esi, %esi; xor %edx, %edx
    0x45, 0x31, 0xd2,                       //     xor %r10d, %r10d
    0xb8, 61, 0, 0, 0, 0x0f, 0x05,          //     mov $SYS_wait4, %eax; syscall
    0xb8, 39, 0, 0, 0, 0x0f, 0x05,          //     mov $SYS_getpid, %eax; syscall
    0x89, 0xc7,                             //     mov %eax, %edi
    0xbe, 23, 0, 0, 0,                      //     mov $SIGURG, %esi  (ignored by default)
    0xb8, 62, 0, 0, 0, 0x0f, 0x05,          //     mov $SYS_kill, %eax; syscall
    0xb9, branches + 1, 0, 0, 0,            //     mov $branches + 1, %ecx
    0xff, 0xc9,                             // 1:  dec %ecx
    0x75, 0xfc,                             //     jnz 1b
    0xbf, exit_status, 0, 0, 0,             //     mov $exit_status, %edi
    0xb8, 231, 0, 0, 0, 0x0f, 0x05,         //     mov $SYS_exit_group, %eax; syscall
};
// clang-format on

}  // namespace bts::trial_program
