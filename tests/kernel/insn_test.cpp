// SPDX-License-Identifier: MIT
// Sweeps the opcodes through the classifier's fuzz target, which aborts where Zydis disagrees.
// This runs on the host.
#include <algorithm>
#include <array>
#include <random>

#include <gtest/gtest.h>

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

}  // namespace
