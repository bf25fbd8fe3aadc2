// SPDX-License-Identifier: MIT
#include "translate/random_program.hpp"

#include <random>
#include <vector>

namespace bts::testing {
namespace {

constexpr unsigned function_count = 8;

// r10, r11 and rcx are the ones that the translator borrows, so they come up more often.
const std::vector<std::string> wide = {"rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp",
                                       "r8",  "r9",  "r10", "r11", "r12", "r13", "r14",
                                       "r15", "r10", "r11", "rcx", "r10", "r11"};
const std::vector<std::string> narrow = {"eax", "ecx", "esi", "r9d", "r10d", "r11d"};
const std::vector<std::string> small = {"al",  "ah",   "ch",   "dh",   "bh",
                                        "sil", "r10b", "r11b", "r10w", "r11w"};
const std::vector<std::string> conditions = {"o", "no", "b", "ae", "e", "ne", "be", "a",
                                             "s", "ns", "p", "np", "l", "ge", "le", "g"};

// In a pattern, W, N and S stand for a wide, narrow and small register, and T for the same wide one
// throughout; M is a memory operand, C a condition, I a number, and L a label.
const std::vector<std::string> computations = {
    "add W, W",
    "sub W, I",
    "xor N, N",
    "adc W, M",
    "sbb M, W",
    "mov W, M",
    "mov M, W",
    "mov S, M",
    "mov M, S",
    "add S, M",
    "lea W, M",
    "lea N, M",
    "lea W, [W + W * 4 + I]",
    "xchg W, W",
    "cmovC W, W",
    "cmovC N, M",
    "setC r11b",
    "rol W, 7",
    "imul W, M, I",
    "cmp W, W",
    "test M, N",
    "add dword ptr M, I",
    "xadd M, W",
    "cmpxchg M, W",
    "push W; pop W",
    "bswap W",
    "movq xmm3, W",
    "paddd xmm3, [rip + cells]; movq W, xmm3",
    "push qword ptr M; pop qword ptr M",
    "mov N, I",
    "mov [rsp - 64], W; nop dword ptr [rax]; mov W, [rsp - 64]",
    "lea T, M; add W, [T]"};

const std::vector<std::string> kernel_entries = {
    "mov eax, 102; syscall", "mov eax, 14; mov edi, 0; mov esi, 0; mov edx, 0; syscall",
    "call signal_self",
    // The handler skips three bytes.
    "mov r10d, 0; mov r11, [r10]", "ud1 eax, eax"};

const std::vector<std::string> skips = {"jC L",
                                        "cmp W, W; jC L",
                                        "test N, N; jC L",
                                        "sub W, I; jC L",
                                        "jmp L",
                                        "and ecx, 1; jrcxz 1f; jmp L; 1:",
                                        "and ecx, 3; loop 1f; jmp L; 1:"};

const std::vector<std::string> indirect_skips = {
    "lea T, [rip + L]; jmp T", "lea T, [rip + L]; push T; ret",
    "lea T, [rip + L]; mov [rip + target], T; jmp [rip + target]"};

// The ways of announcing a restartable sequence. The FS base is 0.
const std::vector<std::string> announcing_stores = {
    "lea T, [rip + descriptor]; mov [rip + area + 8], T",
    "lea r10, [rip + area]; lea r11, [rip + descriptor]; mov [r10 + 8], r11",
    "lea r11, [rip + area]; lea rcx, [rip + descriptor]; mov fs:[r11 + 8], rcx",
    "lea rcx, [rip + area]; lea r10, [rip + descriptor]; mov fs:[rcx + 8], r10"};

const std::vector<std::string> call_forms = {
    "call L", "call L", "lea T, [rip + L]; call T", "lea T, [rip + L]; push T; call [rsp]; pop T",
    "lea T, [rip + L]; mov [rip + target], T; call [rip + target]"};

class generator {
 public:
  explicit generator(unsigned seed) : random_(seed) {}

  std::string program() {
    text_ = R"(.intel_syntax noprefix
      .section .note.GNU-stack, "", @progbits
      .bss; .balign 16
      cells: .skip 256
      target: .skip 8
      .text; .globl _start
      handlers:
      skip_fault: add qword ptr [rdx + 168], 3
      do_nothing: ret
      restore: mov eax, 15; syscall
      signal_often: push 20
      1: call signal_self; dec qword ptr [rsp]; jnz 1b; lea rsp, [rsp + 8]; ret
      signal_self: push rax; push rdi; push rsi; mov eax, 39; syscall
        mov edi, eax; mov esi, 12; mov eax, 62; syscall; pop rsi; pop rdi; pop rax; ret
      handlers_end:
      .macro handle number, handler
        push 0; lea rax, [rip + restore]; push rax; push 0x04000004; lea rax, [rip + \handler]; push rax
        mov edi, \number; mov rsi, rsp; xor edx, edx; mov r10d, 8; mov eax, 13; syscall
      .endm
      _start: handle 4, skip_fault; handle 11, skip_fault; handle 10, do_nothing
        handle 12, do_nothing
      ready: call signal_often
    )";
    for (const std::string& name : wide) emit("movabs " + name + ", I * 0x123456789");
    for (unsigned callee = 0; callee < function_count; ++callee)
      emit("call L", function_name(callee));
    emit("xor edi, edi; mov eax, 231; syscall");
    for (function_ = 0; function_ < function_count; ++function_) {
      text_ += function_name(function_) + ":\n";
      statements(3);
      emit(below(4) == 0 ? "push [rsp]; ret 8" : "ret");
    }
    return text_;
  }

  std::string sequence_program() {
    is_in_sequence_ = true;
    text_ = R"(.intel_syntax noprefix
      .section .note.GNU-stack, "", @progbits
      .data; .balign 32
      area: .long 0, -1; .skip 24
      descriptor: .long 0, 0; .quad 0, committed - section, 0
      cells: .skip 256
      stack: .skip 8
      .text; .globl _start
      _start: mov [rip + stack], rsp
        lea rax, [rip + section]; mov [rip + descriptor + 8], rax
        lea rax, [rip + aborted]; mov [rip + descriptor + 24], rax
        lea rdi, [rip + area]; mov esi, 32; xor edx, edx; mov r10d, 0x53053053; mov eax, 334; syscall
      ready: mov rsp, [rip + stack]; pxor xmm3, xmm3; cmp eax, eax
    )";
    for (unsigned cell = 0; cell < 32; ++cell)
      emit("mov qword ptr [rip + cells + L], I", std::to_string(8 * cell));
    for (const std::string& name : wide) emit("movabs " + name + ", I * 0x123456789");
    emit(pick(announcing_stores));
    text_ += "section:\n";
    for (int part = 0; part < 3; ++part) statements(1);
    emit("jC committed");
    emit(pick(computations));
    return text_ + "committed: jmp ready; .long 0x53053053\naborted: jmp ready\n";
  }

 private:
  static std::string function_name(unsigned number) { return "function" + std::to_string(number); }
  unsigned below(std::size_t bound) { return random_() % bound; }
  const std::string& pick(const std::vector<std::string>& choices) {
    return choices[below(choices.size())];
  }

  // A sequence holds none of `others`.
  const std::string& pick(const std::vector<std::string>& choices,
                          const std::vector<std::string>& others) {
    const std::size_t number = below(choices.size() + (is_in_sequence_ ? 0 : others.size()));
    return number < choices.size() ? choices[number] : others[number - choices.size()];
  }

  std::string substitute(char letter, const std::string& same, const std::string& label) {
    switch (letter) {
      case 'W':
        return pick(wide);
      case 'N':
        return pick(narrow);
      case 'S':
        return pick(small);
      case 'T':
        return same;
      case 'M':
        return "[rip + cells + " + std::to_string(8 * below(32)) + "]";
      case 'C':
        return pick(conditions);
      case 'I':
        return std::to_string(below(100000));
      case 'L':
        return label;
      default:
        return {letter};
    }
  }

  void emit(const std::string& pattern, const std::string& label = "") {
    const std::string same = pick(wide);
    for (const char letter : pattern) text_ += substitute(letter, same, label);
    text_ += '\n';
  }

  void statements(unsigned depth) {
    for (unsigned count = 2 + below(4); count > 0; --count) statement(depth);
  }

  void statement(unsigned depth) {
    const std::string label = "label" + std::to_string(++labels_);
    const unsigned kind = depth == 0 ? 9 : below(10);
    if (kind < 3) {
      emit(pick(skips, indirect_skips), label);
      statements(depth - 1);
      text_ += label + ":\n";
    } else if (kind == 3) {
      emit("push 3; L:", label);
      statements(depth - 1);
      emit("dec qword ptr [rsp]; jnz L; lea rsp, [rsp + 8]", label);
    } else if (kind == 4 && !is_in_sequence_ && function_ + 3 < function_count) {
      emit(pick(call_forms), function_name(function_ + 3 + below(function_count - function_ - 3)));
    } else {
      for (unsigned count = below(8) == 0 ? 12 : 1; count > 0; --count)
        emit(pick(computations, kernel_entries));
    }
  }

  std::mt19937 random_;
  std::string text_;
  unsigned function_ = 0;
  unsigned labels_ = 0;
  bool is_in_sequence_ = false;
};

}  // namespace

std::string random_program(unsigned seed) {
  return generator(seed).program();
}

std::string random_sequence_program(unsigned seed) {
  return generator(seed).sequence_program();
}

}  // namespace bts::testing
