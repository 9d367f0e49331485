#include "base/dim.hpp"

#include <gtest/gtest.h>

#include "planish/error.hpp"

namespace planish {
namespace {

const Dim kN = Dim::symbol("n");
const Dim kM = Dim::symbol("m");

TEST(Dim, ProvesEqualityOfPolynomials) {
  EXPECT_TRUE(2 * (kN + 1) == kN + kN + 2);
  EXPECT_TRUE((kN + kM) * (kN - kM) == kN * kN - kM * kM);
  EXPECT_TRUE(kN - kN == 0);
  EXPECT_FALSE(kN == kM);
  EXPECT_FALSE(differ(kN, kM));
  EXPECT_TRUE(differ(kN, kN + 1));
}

TEST(Dim, AnUnknownEqualsNothing) {
  const Dim unknown;
  EXPECT_FALSE(unknown == Dim());
  EXPECT_FALSE(differ(unknown, 3));
  EXPECT_THROW(unknown.value(), Undetermined);
}

TEST(Dim, DividesExactlyWhereItCan) {
  EXPECT_TRUE(floor_div(kN * kM * 384, kN * 32) == kM * 12);
  EXPECT_TRUE(floor_div(2 * kN + 3, 2) == kN + 1);
  EXPECT_EQ(to_string(floor_div(kN - 1, 2) + 1), "floor(n-1,2)+1");
  EXPECT_EQ(floor_div(-7, 2).value(), -4);
  EXPECT_EQ(ceil_div(Dim(7), Dim(2)).value(), 4);
}

TEST(Dim, BroadcastsInAnyOrder) {
  EXPECT_TRUE(broadcast(broadcast(kN, kM), kN) == broadcast(kM, kN));
  EXPECT_TRUE(broadcast(kN, 1) == kN);
  EXPECT_TRUE(broadcast(min(kN, 512), kN) == kN);
  EXPECT_FALSE(broadcast(min(kN, 512), kM) == kM);
  EXPECT_FALSE(broadcast(min(kN, kM), kN) == kN);
  EXPECT_TRUE(broadcast(kN, 5) == 5);
  EXPECT_THROW(broadcast(Dims{2, 3}, Dims{4}), Error);
}

TEST(Dim, TakesNoNameForAnExpression) {
  EXPECT_FALSE(floor_div(Dim::symbol("2*n"), 3) == floor_div(2 * kN, 3));
  EXPECT_FALSE(min(Dim::symbol("4"), kN) == min(4, kN));
  EXPECT_FALSE(broadcast(Dim::symbol("n+1"), kM) == broadcast(kN + 1, kM));
  EXPECT_TRUE(floor_div(Dim::symbol("2*n"), 3) == floor_div(Dim::symbol("2*n"), 3));
}

TEST(Dim, RefusesConstantsThatOverflow) {
  EXPECT_THROW(Dim(INT64_MAX) * 2, Error);
}

}  // namespace
}  // namespace planish
