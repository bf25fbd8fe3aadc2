// SPDX-License-Identifier: MIT
// The iterator that the C interface reads through, as C++ programs use it.
#include <gtest/gtest.h>

#include "records/record_ring.hpp"

namespace bts::history_test {
namespace {

std::shared_ptr<record_ring> three_branches() {
  auto ring = std::make_shared<record_ring>(8);
  const record made[] = {branch{1, 10}, branch{2, 20}, branch{3, 30}};
  ring->append(made);
  return ring;
}

TEST(history_iterator, keeps_a_temporary_history_alive) {
  std::shared_ptr<record_ring> ring = three_branches();
  const std::weak_ptr<record_ring> watched = ring;
  history::iterator newest = history(std::move(ring)).last(2).begin();
  ASSERT_FALSE(watched.expired());
  EXPECT_EQ((*newest).from(), 3U);
  EXPECT_EQ(newest[1].from(), 2U);
  newest = {};
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ((history(three_branches()).end() - 1)->from(), 1U);
}

TEST(history_iterator, has_an_arrow_in_both_directions) {
  const history records(three_branches());
  EXPECT_EQ(records.begin()->to(), 30U);
  EXPECT_EQ(std::make_reverse_iterator(records.end())->to(), 10U);
}

}  // namespace
}  // namespace bts::history_test
