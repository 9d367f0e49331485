#include "tools/budget/ladder.hpp"

#include <gtest/gtest.h>

namespace planish::budget {
namespace {

using enum Precision;

TEST(Ladder, GivesUpTheCheapestPrecisionFirst) {
  const std::vector<Group> groups{{{0}, {{fp32, {10, 0}}, {int16, {5, 1}}, {int8, {4, 100}}}},
                                  {{1}, {{fp32, {10, 0}}, {int16, {9, 1}}, {int8, {2, 4}}}},
                                  {{2}, {{fp32, {10, 0}}}}};
  // The second group's int16 costs more for each second that it saves than its int8 does.
  EXPECT_EQ(ladder(groups), (std::vector<Rung>{{0, int16}, {1, int8}, {0, int8}}));
}

TEST(Ladder, DropsFormatsThatAreHardlyFaster) {
  Group group{{0}, {{fp32, {10}}, {int16, {9.9}}, {bf16, {6}}, {int8, {7}}}};
  drop_slow_formats(group);
  EXPECT_EQ(group.costs.size(), 2);
  EXPECT_TRUE(group.costs.contains(bf16));
}

}  // namespace
}  // namespace planish::budget
