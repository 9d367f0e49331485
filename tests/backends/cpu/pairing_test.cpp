// The paired GEMM, on any processor that can run it, beside the plain one and sums in double.
#include "backends/cpu/gemm/pairing.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/machine.hpp"
#include "base/shape.hpp"
#include "support/trial.hpp"

namespace planish::cpu {
namespace {

class PairedGemm : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 23, kDepth = 600, kColumns = 272;
  using Floats = std::vector<float>;

  void SetUp() override {
    if (gemm_kernels().paired_tile_columns == 0) GTEST_SKIP() << "only x86 pairs";
  }

  Floats normal(int64_t count, float spread) {
    Floats values(count);
    for (float& value : values) value = std::normal_distribution<float>(0, spread)(random_);
    return values;
  }

  std::span<float> row(int64_t index) { return std::span(a).subspan(index * kDepth, kDepth); }

  Tensor panels() const {
    Tensor packed(DType::float32, {kColumns / kPanel, kDepth, kPanel});
    gemm_kernels().pack(b.data(), kDepth, kColumns, kColumns, 1, packed.data<float>());
    return packed;
  }
  Tensor table() const {
    return pairing_table(machine::target_named(backend().native_target()).pairs, panels(), 1, kDepth,
                         kColumns);
  }

  Floats product(bool pairs, int64_t first = 0, int64_t count = kRows) const {
    const Tensor packed = panels(), terms = table();
    Tensor scratch(DType::float32, {kMaxPairedRows * kDepthBlock});
    Floats c(count * kColumns);
    Gemm gemm{.m = count,
              .n = kColumns,
              .depth = kDepth,
              .a = &a[first * kDepth],
              .a_stride = kDepth,
              .b = packed.data<float>(),
              .bias = bias.data(),
              .c = c.data(),
              .c_stride = kColumns};
    if (pairs)
      gemm.pairing =
          pairing_of(terms.data<float>(), kDepth, kColumns, 0, static_cast<std::byte*>(scratch.raw()));
    gemm_kernels().multiply(gemm);
    return c;
  }

  /// The root mean square of the errors, each over the size of the terms of its own sum.
  double error_of(const Floats& c) const {
    double total = 0;
    for (int64_t i = 0; i < std::ssize(c); ++i) {
      double sum = bias[i % kColumns], squares = sum * sum;
      for (int64_t k = 0; k < kDepth; ++k) {
        const double term = double{a[i / kColumns * kDepth + k]} * b[k * kColumns + i % kColumns];
        sum += term, squares += term * term;
      }
      total += (c[i] - sum) * (c[i] - sum) / squares;
    }
    return std::sqrt(total / static_cast<double>(c.size()));
  }

  void expect_as_right_as_plain() const {
    ASSERT_TRUE(table());
    EXPECT_LT(error_of(product(true)), 2 * error_of(product(false)));
  }

  static bool have_same_bits(const Floats& x, const Floats& y) {
    return std::memcmp(x.data(), y.data(), x.size() * sizeof(float)) == 0;
  }

 private:
  std::mt19937 random_{1};

 protected:
  Floats a = normal(kRows * kDepth, 3), b = normal(kDepth * kColumns, 0.02F), bias = normal(kColumns, 0.01F);
};

TEST_F(PairedGemm, IsAsRightAsThePlainOneOnRowsOfAnySizeAndSign) {
  EXPECT_FALSE(have_same_bits(product(true), product(false)));
  expect_as_right_as_plain();
  for (int i = 0; i < kRows; ++i) {
    for (float& value : row(i)) value = std::ldexp(std::abs(value) + 1, 4 * i - 44);
  }
  expect_as_right_as_plain();
}

TEST_F(PairedGemm, LeavesUnusualRowsToThePlainWay) {
  row(0)[3] = row(0)[400] = INFINITY;
  row(1)[3] = row(1)[400] = NAN;
  row(2)[3] = row(2)[400] = 1e6F;
  for (float& value : row(3)) value *= 1e30F;
  for (float& value : row(4)) value *= 1e-30F;
  std::ranges::fill(row(5), 0);
  const Floats paired = product(true, 0, 6), plain = product(false, 0, 6);
  for (size_t i = 0; i < plain.size(); ++i)
    ASSERT_TRUE(paired[i] == plain[i] || (std::isnan(paired[i]) && std::isnan(plain[i]))) << i;
  EXPECT_EQ(product(true, 5, 1), bias);
}

TEST_F(PairedGemm, GivesARowTheSameBitsBesideAnyOthers) {
  row(7)[0] = 1e9F;
  const Floats all = product(true);
  for (int64_t i = 0; i < kRows; ++i)
    EXPECT_EQ(product(true, i, 1), Floats(&all[i * kColumns], &all[i * kColumns] + kColumns));
}

TEST_F(PairedGemm, IsAsRightWhereLargeFeaturesHaveSmallWeights) {
  for (int64_t k = 0; k < kDepth; k += 2) {
    for (int64_t i = 0; i < kRows; ++i) row(i)[k] *= 12;
    for (int64_t j = 0; j < kColumns; ++j) b[k * kColumns + j] /= 12;
  }
  if (table()) expect_as_right_as_plain();
}

TEST_F(PairedGemm, IsAsRightInColumnsOfAnotherSize) {
  for (int64_t k = 0; k < kDepth; ++k)
    b[k * kColumns + 5] *= 1e-5F, b[k * kColumns + 40] *= 1e5F, b[k * kColumns + 70] = 0;
  bias[5] = 0;
  expect_as_right_as_plain();
}

TEST_F(PairedGemm, LeavesSomeWeightsAlone) {
  const Floats usual = b;
  for (float& weight : b) weight = std::round(weight * 1000);
  EXPECT_FALSE(table());
  b = usual;
  for (size_t i = 0; i < b.size(); i += 3) b[i] = 0;
  EXPECT_FALSE(table());
  for (const float special : {INFINITY, NAN, 1e30F}) {
    b = usual;
    b[77] = special;
    EXPECT_FALSE(table()) << special;
  }
}

TEST(FastKernels, WideLayersAsLoweringPairsThem) {
  for (int seed = 0; seed < 12; ++seed) {
    testing::Trial t(seed);
    const int64_t channels = t.one_of({96, 200}), kernel = t.one_of({1, 2}), side = t.between(7, 12);
    ValueId x = t.input({1, channels, side, side});
    // A quarter of zeros sends some rows each way.
    if (t.maybe())
      x = t.op("Relu", {t.op("Add", {x, t.builder.add_scalar(0.1 * (seed % 8), DType::float32)})});
    const ValueId y = t.op("Conv", {x, t.weights({272, channels, kernel, kernel}, 0.05F), t.weights({272})});
    t.check({t.op("Relu", {t.op("Add", {y, t.op("Neg", {t.input(t.shape(y))})})})});
    const ValueId compared = t.op("Greater", {y, t.builder.add_scalar(0, DType::float32)});
    t.expect_same_bits_without({t.op("Where", {compared, y, t.op("Neg", {y})})}, "cpu-pairs");
  }
}

}  // namespace
}  // namespace planish::cpu
