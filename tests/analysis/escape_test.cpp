// SPDX-License-Identifier: MIT
#include <gtest/gtest.h>

#include <bts/escape.hpp>

namespace bts::test {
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

}  // namespace
}  // namespace bts::test
