// SPDX-License-Identifier: MIT
// The decoding memo must give exactly what the decoder does.
#include <random>
#include <string_view>

#include <gtest/gtest.h>

#include "support/proc_files.hpp"
#include "x86/decoding_memo.hpp"

namespace bts::testing {
namespace {

// Zydis clears its structures before it fills them, so their padding is alike too.
template <typename Fields>
std::string_view raw_bytes(const Fields& fields) {
  return {reinterpret_cast<const char*>(&fields), sizeof fields};
}

// Decodes from every byte, so most of what it meets is what no compiler would write.
void expect_same_from_each_byte(std::span<const std::uint8_t> code) {
  decoding_memo memo;
  std::size_t valid = 0;
  for (std::size_t at = 0; at < code.size(); ++at) {
    instruction expected;
    instruction seen;
    const bool is_valid = decode(code.subspan(at), at, false, expected);
    ASSERT_EQ(memo.decode(code.subspan(at), at, seen), is_valid) << at;
    if (!is_valid) continue;
    ++valid;
    ASSERT_EQ(std::tie(seen.address, seen.effect, seen.kind, seen.target),
              std::tie(expected.address, expected.effect, expected.kind, expected.target))
        << at;
    ASSERT_TRUE(raw_bytes(seen.zydis) == raw_bytes(expected.zydis)) << at;
    ASSERT_TRUE(raw_bytes(seen.context) == raw_bytes(expected.context)) << at;
  }
  EXPECT_GT(valid, code.size() / 8);
}

TEST(decoding_memo, agrees_with_the_decoder_on_a_real_program) {
  const auto program = read_whole_file("/bin/bash");
  ASSERT_TRUE(program);
  expect_same_from_each_byte(
      {reinterpret_cast<const std::uint8_t*>(program->data()), program->size()});
}

// Each round draws on few values, so that shapes come again with other numbers after them.
TEST(decoding_memo, agrees_with_the_decoder_on_random_bytes) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    std::vector<std::uint8_t> values{0x0f, 0x48, 0x66, 0x67, 0x80, 0xf3};
    for (int more = 0; more < 8; ++more) values.push_back(static_cast<std::uint8_t>(random()));
    std::vector<std::uint8_t> code(3000);
    for (std::uint8_t& byte : code) byte = values[random() % values.size()];
    ASSERT_NO_FATAL_FAILURE(expect_same_from_each_byte(code)) << round;
  }
}

}  // namespace
}  // namespace bts::testing
