// SPDX-License-Identifier: MIT
#pragma once

// A mistake in a routine would show in every test, and the library throws nothing of its own.
#define XBYAK_NO_EXCEPTION
#include <xbyak/xbyak.h>

#include "sources/translate/assembler.hpp"

namespace bts::translate {

// Writes one of the fixed routines of a code cache, with Xbyak's mnemonics and labels. The code
// that stands for the program's own instructions is emitted far more often, and mostly copied from
// them, and so is written by `assembler` directly.
class routine : public Xbyak::CodeGenerator {
 public:
  explicit routine(assembler& out) : CodeGenerator(page_size, out.cursor()), out_(out) {}
  routine(const routine&) = delete;
  routine& operator=(const routine&) = delete;
  ~routine() override { out_.skip(getSize()); }

  [[nodiscard]] offset here() const { return out_.here() + getSize(); }
  void mark(stage state, std::uint8_t registers = 0) { out_.mark_at(here(), state, 0, registers); }
  void jump_to(offset target) {
    jmp(getCode() + bytes_before(target) - bytes_before(out_.here()), T_NEAR);
  }
  [[nodiscard]] std::uint64_t address(offset at) const { return out_.address(at); }

  // An operand in the thread's slot. Each emits the gs prefix, so call it only as an argument of
  // the instruction that it is for.
  Xbyak::Address field(const Xbyak::RegExp& position) {
    putSeg(gs);
    return qword[position];
  }
  Xbyak::Address field32(const Xbyak::RegExp& position) {
    putSeg(gs);
    return dword[position];
  }

 private:
  assembler& out_;
};

}  // namespace bts::translate
