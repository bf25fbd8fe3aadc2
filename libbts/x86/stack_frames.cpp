// SPDX-License-Identifier: MIT
// The layouts are those of the kernel's sigcontext_64 and sigcontext_32.
#include "x86/stack_frames.hpp"

#include <algorithm>
#include <string_view>

namespace bts {
namespace {

using namespace std::string_view_literals;

bool code_begins_with(std::span<const std::uint8_t> code, std::string_view start) {
  return std::string_view(reinterpret_cast<const char*>(code.data()), code.size())
      .starts_with(start);
}

struct signal_trampoline {
  bool is_32_bit;
  std::string_view code;
  std::uint64_t context_offset;  // From the stack pointer, once the handler has returned.
};

constexpr signal_trampoline signal_trampolines[] = {
    {false, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv, 40},  // mov $rt_sigreturn, %rax; syscall
    {false, "\xb8\x0f\0\0\0\x0f\x05"sv, 40},          // mov $rt_sigreturn, %eax; syscall
    {true, "\xb8\xad\0\0\0\xcd\x80"sv, 160},          // mov $rt_sigreturn, %eax; int $0x80
    {true, "\x58\xb8\x77\0\0\0\xcd\x80"sv, 4},        // pop %eax; mov $sigreturn, %eax; int $0x80
};

// For each DWARF register, and last for the program counter: which word of a context holds it.
constexpr std::uint8_t context_words_64[] = {13, 12, 14, 11, 9, 8, 10, 15, 0,
                                             1,  2,  3,  4,  5, 6, 7,  16};
constexpr std::uint8_t context_words_32[] = {11, 10, 9, 8, 7, 6, 5, 4, 14};

}  // namespace

frame_registers::frame_registers(const registers& all, bool is_32_bit)
    : pc(all.rip), is_32_bit_(is_32_bit) {
  if (is_32_bit)
    general_ = {all.rax, all.rcx, all.rdx, all.rbx, all.rsp, all.rbp, all.rsi, all.rdi};
  else
    general_ = {all.rax, all.rdx, all.rcx, all.rbx, all.rsi, all.rdi, all.rbp, all.rsp,
                all.r8,  all.r9,  all.r10, all.r11, all.r12, all.r13, all.r14, all.r15};
}

std::optional<frame_registers> unwind_signal_frame(std::span<const std::uint8_t> code,
                                                   frame_registers& trampoline,
                                                   const word_reader& read) {
  const bool is_32_bit = trampoline.is_32_bit();
  const auto* kind = std::ranges::find_if(signal_trampolines, [&](const signal_trampoline& each) {
    return each.is_32_bit == is_32_bit && code_begins_with(code, each.code);
  });
  const std::optional<std::uint64_t> stack_pointer = trampoline.stack_pointer();
  if (kind == std::end(signal_trampolines) || !stack_pointer) return std::nullopt;

  using word_list = std::span<const std::uint8_t>;
  const word_list words = is_32_bit ? word_list(context_words_32) : word_list(context_words_64);
  const auto saved = [&](std::uint8_t word) {
    return read(*stack_pointer + kind->context_offset + word * trampoline.word_size());
  };
  frame_registers struck(saved(words.back()), is_32_bit);
  std::ranges::transform(words.first(words.size() - 1), struck.general().begin(), saved);
  return struck;
}

std::optional<signal_context_slots> signal_context_at(std::span<const std::uint64_t> words,
                                                      std::size_t index, bool is_32_bit) {
  constexpr std::uint64_t code_selector_32 = 0x23, stack_selector_32 = 0x2b;
  if (!is_32_bit && words[index] == context_selectors_64 && index >= 8)
    return signal_context_slots{index - 2, index - 3, index - 8};
  if (is_32_bit && words[index] == code_selector_32 && index >= 9 && index + 3 < words.size() &&
      words[index + 3] == stack_selector_32)
    return signal_context_slots{index - 1, index - 8, index - 9};
  return std::nullopt;
}

bool begins_by_saving_frame_pointer(std::span<const std::uint8_t> code) {
  constexpr std::uint8_t push_frame_pointer = 0x55;
  constexpr std::size_t end_branch_length = 4;
  if (code_begins_with(code, "\xf3\x0f\x1e") && code.size() >= end_branch_length)
    code = code.subspan(end_branch_length);
  return !code.empty() && code.front() == push_frame_pointer;
}

}  // namespace bts
