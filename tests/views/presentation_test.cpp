// SPDX-License-Identifier: MIT
#include <random>

#include <gtest/gtest.h>

#include <bts/escape.hpp>

#include "views/loop_folder.hpp"

namespace bts::tool {
namespace {

TEST(escape, keeps_text_and_spells_out_all_else) {
  EXPECT_EQ(printable("a \"b\" é 漢 🙂"), "a \"b\" é 漢 🙂");
  EXPECT_EQ(printable(std::string_view("\0\n\x1b\x7f", 4)), R"(\x00\x0a\x1b\x7f)");
  EXPECT_EQ(printable("\xc2\x9b"), R"(\u009b)");
  EXPECT_EQ(printable("\x9b"), R"(\x9b)");
  EXPECT_EQ(printable("\xc0\x9b"), R"(\xc0\x9b)");                  // An overlong escape.
  EXPECT_EQ(printable("\xed\xa0\x80"), R"(\xed\xa0\x80)");          // A surrogate.
  EXPECT_EQ(printable("\xf4\x90\x80\x80"), R"(\xf4\x90\x80\x80)");  // Beyond Unicode.
  EXPECT_EQ(printable("\xe6\xbc"), R"(\xe6\xbc)");                  // Cut short.
  EXPECT_EQ(json_string("\"\\\n\xff"), R"("\"\\\u000a\\xff")");
}

// Each letter stands for a branch.
class folding : public testing::Test {
 protected:
  std::vector<folded_step> fold(std::string_view letters) {
    std::vector<folded_step> steps;
    loop_folder outer([&](folded_step step) { steps.push_back(std::move(step)); });
    loop_folder inner([&](folded_step step) { outer.add(std::move(step)); });
    for (const char letter : letters) inner.add({{.from = &places_[letter - 'a']}});
    inner.flush();
    outer.flush();
    return steps;
  }

  std::string spell(const std::vector<folded_step>& steps, bool unrolled) {
    std::string text;
    for (const folded_step& step : steps) {
      if (step.body.empty())
        text += static_cast<char>('a' + (step.taken.from - places_));
      else if (!unrolled)
        text += "(" + spell(step.body, false) + ")" + std::to_string(step.repeats);
      else
        for (std::uint64_t run = 0; run < step.repeats; ++run) text += spell(step.body, true);
    }
    return text;
  }

 private:
  place places_[26];
};

TEST_F(folding, finds_loops) {
  EXPECT_EQ(spell(fold("abbc"), false), "abbc");
  EXPECT_EQ(spell(fold("abbbbbc"), false), "a(b)5c");
  EXPECT_EQ(spell(fold("abcabcabcabd"), false), "(abc)3abd");
  EXPECT_EQ(spell(fold("abbbbabbbbabbbbabbb"), false), "(a(b)4)3a(b)3");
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
    ASSERT_EQ(spell(fold(letters), true), letters);
  }
}

}  // namespace
}  // namespace bts::tool
