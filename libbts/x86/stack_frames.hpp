// SPDX-License-Identifier: MIT
// How calls and signals lay out a stack, for those who save one and those who unwind it.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include <bts/event.hpp>

namespace bts {

inline std::uint64_t frame_pointer(const registers& regs) {
  return regs.rbp;
}

// What Go code keeps its goroutine in, since Go 1.17.
inline std::uint64_t go_goroutine(const registers& regs) {
  return regs.r14;
}

inline std::uint64_t accumulator(const registers& regs) {
  return regs.rax;
}

// The address of the C library's descriptor of the thread. 0 in a 32-bit program.
inline std::uint64_t thread_pointer(const registers& regs) {
  return regs.fs_base;
}

// What can be known of a thread that is not stopped. `earlier` are from its last stop.
inline registers registers_of_sleeper(std::uint64_t pc, std::uint64_t stack_pointer,
                                      const registers& earlier) {
  return {.rip = pc, .rsp = stack_pointer, .fs_base = earlier.fs_base};
}

// The registers of one frame of a stack.
class frame_registers {
 public:
  static constexpr std::size_t max_count = 16;

  // With no general register known.
  frame_registers(std::uint64_t at, bool is_32_bit) : pc(at), is_32_bit_(is_32_bit) {}
  frame_registers(const registers& all, bool is_32_bit);

  [[nodiscard]] bool is_32_bit() const { return is_32_bit_; }
  [[nodiscard]] std::uint64_t word_size() const { return is_32_bit_ ? 4 : 8; }
  // The general registers by their DWARF numbers, each empty if it is not known.
  std::span<std::optional<std::uint64_t>> general() {
    return std::span(general_).first(is_32_bit_ ? 8 : max_count);
  }
  std::optional<std::uint64_t>& stack_pointer() { return general_[is_32_bit_ ? 4 : 7]; }
  std::optional<std::uint64_t>& frame_pointer() { return general_[is_32_bit_ ? 5 : 6]; }

  std::uint64_t pc;

 private:
  std::array<std::optional<std::uint64_t>, max_count> general_;
  bool is_32_bit_;
};

// Gives the word at an address.
using word_reader = std::function<std::uint64_t(std::uint64_t address)>;

// If `code` is the trampoline that signal handlers return to, and a handler has just done so: the
// registers of what the signal struck.
std::optional<frame_registers> unwind_signal_frame(std::span<const std::uint8_t> code,
                                                   frame_registers& trampoline,
                                                   const word_reader& read);

// ss, fs, gs and cs, as one word of the signal frame of 64-bit code holds them.
inline constexpr std::uint64_t context_selectors_64 = 0x002b'0000'0000'0033;

// Where the kernel has put some registers of an interrupted thread, as indexes of words.
struct signal_context_slots {
  std::size_t pc;
  std::size_t stack_pointer;
  std::size_t frame_pointer;
};

// Tells a signal frame among the words of a stack by its segment registers, if they are at `index`.
std::optional<signal_context_slots> signal_context_at(std::span<const std::uint64_t> words,
                                                      std::size_t index, bool is_32_bit);

// Whether a function that begins with `code` first saves the frame pointer.
bool begins_by_saving_frame_pointer(std::span<const std::uint8_t> code);

}  // namespace bts
