// SPDX-License-Identifier: MIT
// Checks that go in front of translated instructions, and call the tracer when they fail.
#pragma once

#include "sources/translate/relocator.hpp"

namespace bts::translate {

// For code that can change without a system call: compares it with what was translated, each
// time before it runs. One check covers the instructions up to a store, a branch or an entry.
class change_guard {
 public:
  change_guard(assembler& out, relocator& plain) : out_(out), plain_(plain) {}

  // Before each instruction. `rest` begins with it.
  void emit(std::span<planned_instruction* const> rest);

 private:
  void emit_comparison(std::uint64_t pc, std::uint64_t address,
                       std::span<const std::uint8_t> expected);

  assembler& out_;
  relocator& plain_;
  std::size_t covered_ = 0;  // How many more instructions the last check stands for.
};

// The kernel can't see a restartable sequence that runs in the cache, so the store that announces
// one must call the tracer, which makes a sequence_copy or steps through it. A store is checked for
// that if it goes through fs, if it stores what could be the address of a descriptor or comes too
// soon after the start of a region to tell, or if the code around it holds an abort signature.
class rseq_watch {
 public:
  rseq_watch(assembler& out, relocator& plain, bool near_signature)
      : out_(out), plain_(plain), near_signature_(near_signature) {}

  // Before each instruction.
  void emit(const planned_instruction& planned);

 private:
  bool is_suspect(const instruction& decoded);

  assembler& out_;
  relocator& plain_;
  bool near_signature_;
  std::uint16_t descriptor_registers_ = 0;
  // Code that is entered with no branch goes on from what was not seen here, up to the next branch.
  bool continues_unseen_code_ = false;
};

}  // namespace bts::translate
