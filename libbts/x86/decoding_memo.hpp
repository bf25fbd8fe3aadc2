// SPDX-License-Identifier: MIT
#pragma once

#include <deque>
#include <vector>

#include "x86/instruction.hpp"

namespace bts {

// Decodes 64-bit code as decode() does, and several times as fast, by remembering what that said.
//
// An instruction's *shape* is its bytes up to the displacement and the immediates. The shape alone
// decides all else about it, and a program uses a few thousand shapes over and over.
class decoding_memo {
 public:
  bool decode(std::span<const std::uint8_t> code, std::uint64_t address, instruction& out);

 private:
  void remember(std::uint64_t first_bytes, const instruction& decoded);

  // By a hash of the shape: its key, and in the low bits 1 + a place in `examples_`.
  std::vector<std::uint64_t> slots_;
  std::deque<instruction> examples_;
};

}  // namespace bts
