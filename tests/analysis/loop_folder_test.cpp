// SPDX-License-Identifier: MIT
#include <random>

#include <gtest/gtest.h>

#include <bts/loop_folder.hpp>

namespace bts::test {
namespace {

// Each letter stands for a branch.
class folding : public testing::Test {
 protected:
  std::string fold(std::string_view letters, bool unrolled = false) {
    std::string text;
    loop_folder folder([&](const folded_step& step) { text += spell(step, unrolled); });
    for (const char letter : letters) folder.add({.from = &places_[letter - 'a']});
    folder.flush();
    return text;
  }

 private:
  std::string spell(const folded_step& step, bool unrolled) {
    if (step.body.empty()) return {static_cast<char>('a' + (step.taken.from - places_))};
    std::string body, text;
    for (const auto& inner : step.body) body += spell(*inner, unrolled);
    if (!unrolled) return "(" + body + ")" + std::to_string(step.repeats);
    for (std::uint64_t run = 0; run < step.repeats; ++run) text += body;
    EXPECT_EQ(step.branches, text.size());
    return text;
  }

  place places_[26];
};

TEST_F(folding, finds_loops) {
  EXPECT_EQ(fold("abbc"), "abbc");
  EXPECT_EQ(fold("abbbbbc"), "a(b)5c");
  EXPECT_EQ(fold("abcabcabcabd"), "(abc)3abd");
  EXPECT_EQ(fold("abbbbabbbbabbbbabbb"), "(a(b)4)3a(b)3");
}

TEST_F(folding, never_loses_or_reorders_a_branch) {
  std::mt19937 random(11);
  for (int round = 0; round < 200; ++round) {
    std::string letters;
    while (letters.size() < 300) {
      std::string body(1 + random() % 5, 'a');
      for (char& letter : body) letter = static_cast<char>('a' + random() % 3);
      for (auto runs = 1 + random() % 5; runs > 0; --runs) letters += body;
    }
    ASSERT_EQ(fold(letters, true), letters);
  }
}

}  // namespace
}  // namespace bts::test
