#include "base/local_sizes.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace planish::testing {
namespace {

constexpr int64_t kSide = 40;

/// The local sizes of a square matrix whose element is `value(row, column, noise)`.
template <class Formula>
std::vector<double> sizes_in_matrix(Formula value, double tolerance = 1e-4) {
  std::mt19937 bits(1);
  std::uniform_real_distribution<double> noise(-1, 1);
  std::vector<double> values;
  for (int64_t i = 0; i < kSide * kSide; ++i) values.push_back(value(i / kSide, i % kSide, noise(bits)));
  return local_sizes(values, Shape{kSide, kSide}, tolerance);
}

TEST(LocalSizes, AreTheLargestValueInAnEvenTensor) {
  const auto even = sizes_in_matrix([](int64_t, int64_t, double noise) { return 1000 * noise; });
  EXPECT_GT(std::ranges::min(even), 990);
  EXPECT_EQ(local_sizes(std::vector<double>{0, NAN, INFINITY}, Shape{3}, 1e-4), std::vector<double>(3));
  EXPECT_EQ(local_sizes(std::vector<double>{-3}, Shape{}, 1e-4), std::vector<double>{3});
  EXPECT_TRUE(local_sizes({}, Shape{0, 3}, 1e-4).empty());
}

TEST(LocalSizes, KeepScoresApartFromBoxes) {
  for (const double tolerance : {1e-4, 0.03}) {
    const auto sizes = sizes_in_matrix(
        [](int64_t, int64_t column, double noise) { return (column < 4 ? 640 : 1) * noise; }, tolerance);
    EXPECT_GT(sizes[3], 600);
    EXPECT_LT(sizes[4], 5);
  }
}

TEST(LocalSizes, KeepAnOutlyingRowApartInEveryColumn) {
  const auto sizes = sizes_in_matrix([](int64_t row, int64_t column, double noise) {
    return row != 7 ? noise : column == 9 ? 1 : 1e20 * noise;
  });
  EXPECT_LT(sizes[8 * kSide], 4 * 2.5) << "4 times its row, in a column that may be twice the usual size";
  EXPECT_GT(sizes[7 * kSide + 9], 1e19) << "a sum of huge terms that cancel has a huge error";
}

TEST(LocalSizes, SeePastACausalMask) {
  const auto sizes =
      sizes_in_matrix([](int64_t row, int64_t column, double noise) { return column > row ? -1e9 : noise; });
  EXPECT_LT(sizes[20 * kSide + 3], 200);
}

TEST(LocalSizes, DoNotTrustAColumnThatIsSmallByChanceInSimilarRows) {
  for (const double variation : {0.0, 1e-3}) {
    const auto sizes = sizes_in_matrix([=](int64_t, int64_t column, double noise) {
      return 50 * static_cast<double>(column - 20) + 1e-3 + variation * noise;
    });
    EXPECT_GT(sizes[20], 900);
  }
}

}  // namespace
}  // namespace planish::testing
