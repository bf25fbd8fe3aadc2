// SPDX-License-Identifier: MIT
// Records that come as keys make the same blocks as records that are spelled out.
#include <algorithm>
#include <random>

#include <gtest/gtest.h>

#include "file/record_block.hpp"

namespace bts::file {
namespace {

record meaning_under(std::uint64_t dictionary, std::uint64_t key) {
  if (key % 1000 == 999) return gap{gap_reason::corrupted};
  return branch{key, dictionary, branch_kind::jump};
}

TEST(keyed_records, fill_blocks_across_dictionaries) {
  std::mt19937_64 random(1);
  block_builder builder;
  std::vector<record> expected;
  std::vector<record> built;
  std::ptrdiff_t gaps_asked_about = 0;
  const auto take_block = [&] {
    for (const edge_id id : builder.block().ids) built.push_back(builder.block().edges[id]);
    builder.clear();
  };
  // The second has more distinct keys than a block can hold.
  for (const std::uint64_t distinct : {2000, 200000, 2001}) {
    std::vector<std::uint64_t> keys(150000);
    for (std::uint64_t& key : keys) {
      key = random() % distinct;
      expected.push_back(meaning_under(distinct, key));
    }
    const keyed_records all{keys, distinct, [&](std::uint64_t key) {
                              const record made = meaning_under(distinct, key);
                              gaps_asked_about += made.is_branch() ? 0 : 1;
                              return made;
                            }};
    for (auto left = all.keys; !(left = left.subspan(builder.append(left, all))).empty();)
      take_block();
  }
  take_block();
  EXPECT_TRUE(built == expected);
  EXPECT_EQ(gaps_asked_about, std::ranges::count(expected, record(gap{gap_reason::corrupted})));
}

}  // namespace
}  // namespace bts::file
