// SPDX-License-Identifier: MIT
// Sweeps the opcodes through the classifier's fuzz target, which aborts where Zydis disagrees.
// This runs on the host.
#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include <gtest/gtest.h>

extern "C" {
#include "insn.h"
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

namespace {

// Every pair of first bytes, behind random prefixes and before random operands.
void sweep_opcodes(std::uint8_t mode) {
  constexpr std::uint8_t prefixes[] = {0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66,
                                       0x67, 0x67, 0xf2, 0xf3, 0x41, 0x48};
  std::minstd_rand random(mode + 1);
  for (const std::size_t prefix_count : {0, 2, 12}) {
    for (unsigned pair = 0; pair <= 0xffff; ++pair) {
      std::array<std::uint8_t, 3 + 15> input;
      std::ranges::generate(input, [&] { return random() >> 8; });
      input[0] = mode;
      auto* opcode = std::generate_n(&input[3], prefix_count,
                                     [&] { return prefixes[random() % sizeof prefixes]; });
      opcode[0] = pair >> 8;
      opcode[1] = pair;
      LLVMFuzzerTestOneInput(input.data(), input.size());
    }
  }
  std::exit(0);
}

TEST(classifier, agrees_with_zydis_on_every_opcode_in_every_mode) {
  for (const std::uint8_t mode : {0, 1, 2}) {
    EXPECT_EXIT(sweep_opcodes(mode), testing::ExitedWithCode(0), "");
  }
}

bts_insn classify(const std::vector<std::uint8_t>& bytes, unsigned mode_bits = 64) {
  return bts_insn_classify(bytes.data(), bytes.size(), mode_bits);
}

// Zydis 4.0 does not know Intel APX.
TEST(classifier, sees_through_the_rex2_prefix) {
  EXPECT_EQ(classify({0xd5, 0x10, 0xff, 0xd0}).kind, BTS_INSN_BRANCH);        // call *%r16
  EXPECT_EQ(classify({0x3e, 0xd5, 0x11, 0xff, 0x27}).kind, BTS_INSN_BRANCH);  // notrack jmp *(%r31)
  EXPECT_EQ(classify({0xd5, 0x00, 0xa1, 0, 0, 0, 0, 0, 0, 0, 0}).kind, BTS_INSN_BRANCH);  // jmpabs
  EXPECT_EQ(classify({0xd5, 0x00, 0xc3}).kind, BTS_INSN_BRANCH);                          // ret
  EXPECT_EQ(classify({0xd5, 0x80, 0x05}).kind, BTS_INSN_SYSCALL);
  EXPECT_EQ(classify({0xd5, 0x00, 0x9c}).kind, BTS_INSN_PUSHF);
  EXPECT_EQ(classify({0xd5, 0x10, 0x8e, 0xd0}).length, 4);             // mov %r16d, %ss
  EXPECT_EQ(classify({0xd5, 0x10, 0xff, 0xc0}).kind, BTS_INSN_PLAIN);  // inc %r16d
  EXPECT_EQ(classify({0xd5, 0x90, 0xc3, 0x00}).kind, BTS_INSN_PLAIN);  // movnti %eax, (%r16)
  EXPECT_EQ(classify({0xd5, 0x80, 0xa1}).kind, BTS_INSN_PLAIN);        // pop %fs
  EXPECT_EQ(classify({0xd5, 0x10}).kind, BTS_INSN_TRUNCATED);
  EXPECT_EQ(classify({0xd5, 0x10, 0xff, 0xd0}, 32).kind, BTS_INSN_PLAIN);  // aad $16
}

}  // namespace
