// Weights of 16 bits and fewer against the reference kernels. Where a kernel rounds its operands, they are
// given values that it leaves as they are, so that it is held to the tolerance of float32.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "base/convert.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

/// Multiples of `unit` up to `most` of them, which 16 bits hold exactly if `unit` is a power of two.
Tensor multiples(Trial& t, const Shape& shape, int64_t least, int64_t most, float unit = 1) {
  Tensor tensor(DType::float32, shape);
  for (float& value : tensor.values<float>()) value = static_cast<float>(t.between(least, most)) * unit;
  return tensor;
}

ValueId short_weights(Trial& t, const Shape& shape) {
  return t.builder.add_constant(multiples(t, shape, -127, 127, 0x1p-9F));
}

ValueId short_input(Trial& t, const Shape& shape) {
  Tensor values = multiples(t, shape, -127, 127, 0x1p-6F);
  if (t.has_special_values())
    values.data<float>()[t.between(0, values.size() - 1)] = t.maybe() ? NAN : INFINITY;
  return t.input(values);
}

ValueId with_residual_and_activation(Trial& t, ValueId y) {
  if (t.maybe()) y = t.op("Add", {y, t.weights({t.shape(y).back()})});
  if (t.maybe()) y = t.op("Add", {y, t.op("Neg", {t.input(t.shape(y))})});
  return t.maybe() ? y : t.op(t.maybe() ? "Relu" : "Swish", {y});
}

ValueId block_product(Trial& t, ValueId x, int64_t bits, int64_t block, bool may_round) {
  const int64_t k = t.shape(x).back(), n = t.between(1, t.maybe() ? 20 : 200), blocks = ceil_div(k, block);
  // Every fourth has the codes at which 16-bit sums would overflow first.
  const Tensor codes = multiples(t, {n, ceil_div(k * bits, 8)}, t.between(0, 3) == 0 ? 255 : 0, 255);
  Tensor zeros = multiples(t, {n, blocks}, 0, (1 << bits) - 1);
  zeros = t.maybe() ? converted(zeros, DType::uint8) : multiples(t, {n, blocks}, 0, 3 << bits, 0.3F);
  // Scales of 7 and of 10 bits are stored as bfloat16 and as float16.
  const int scale_bits = t.pick({7, 10, 20});
  const ValueId scales =
      t.builder.add_constant(multiples(t, {n, blocks}, -(1 << scale_bits), 1 << scale_bits,
                                       std::ldexp(0.5F, -scale_bits - static_cast<int>(bits))));
  return t.op(kBlockMatMul,
              {x, t.builder.add_constant(converted(codes, DType::uint8)), scales,
               t.maybe() ? t.builder.add_constant(zeros) : kNoValue},
              {{"bits", bits}, {"block_size", block}, {"K", k}, {"may_round", may_round}});
}

TEST(NarrowWeights, BlocksTimesFloats) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const int64_t m = t.one_of({1, 1, 2, 4, 5, 13, 100}),
                  k = t.one_of({1, 7, 32, 96, 130, m > 13 ? 64 : 700});
    const int64_t bits = t.one_of({2, 4, 4, 8}), block = t.one_of({3, 8, 16, 20, 32, 32, 40, 128, 1000});
    const std::string kernels =
        t.check({with_residual_and_activation(t, block_product(t, t.input({m, k}), bits, block, false))});
    EXPECT_TRUE(kernels.ends_with(text("{} of int{};", m > 1 ? "gemm" : "gemv", bits == 8 ? 8 : 4)))
        << kernels;
  }
}

TEST(NarrowWeights, BlocksTimesRoundedRows) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const int64_t m = t.one_of({1, 1, 2, 4, 7, 13, 100}),
                  k = t.one_of({1, 7, 32, 96, 130, m > 13 ? 64 : 700});
    const int64_t bits = t.one_of({2, 4, 4, 8}), block = t.one_of({8, 16, 20, 32, 32, 40, 128, 1000});
    // Each group reaches 127 units, and the unit changes from block to block.
    Tensor x = multiples(t, {m, k}, t.between(0, 3) == 0 ? 127 : -127, 127);
    for (int64_t i = 0; i < x.size(); ++i) {
      float& value = x.data<float>()[i];
      value = std::ldexp(i % k % block % cpu::kLongestGroup == 0 ? 127 : value,
                         -5 - static_cast<int>((i / k + i % k / block) % 3));
    }
    if (t.has_special_values()) x.data<float>()[t.between(0, x.size() - 1)] = t.maybe() ? NAN : -INFINITY;
    const std::string kernels =
        t.check({with_residual_and_activation(t, block_product(t, t.input(x), bits, block, true))});
    EXPECT_NE(kernels.find("int8 gemm"), std::string::npos) << kernels;
  }
}

class NarrowPrecision : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override { putenv(const_cast<char*>("PLANISH_EMULATE_BF16=1")); }
  void TearDown() override { putenv(const_cast<char*>("PLANISH_EMULATE_BF16=0")); }

  static void expect_narrow(Trial& t, ValueId y, const std::vector<std::string>& disabled = {}) {
    t.precision = GetParam() == std::string("bf16") ? Precision::bf16 : Precision::fp16;
    const std::string kernels = t.check({y}, disabled);
    EXPECT_NE(kernels.find(t.precision == Precision::bf16 ? "bf16" : "float16"), std::string::npos)
        << kernels;
  }
};

TEST_P(NarrowPrecision, Dense) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t m = t.one_of({1, 1, 2, 3, 6, 7, 14, 49, 200});
    const int64_t k = t.one_of({1, 2, 7, 65, m > 49 ? 33 : 513, m > 14 ? 64 : 2101});
    const ValueId weights = short_weights(t, {k, t.between(2, t.maybe() ? 20 : 200)});
    expect_narrow(t, with_residual_and_activation(t, t.op("MatMul", {short_input(t, {m, k}), weights})));
  }
}

TEST_P(NarrowPrecision, Convolution) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const int64_t groups = t.one_of({1, 1, 2}), channels = t.one_of({3, 8, 33, 135, 300});
    const int64_t side = t.one_of({1, 2, 3}), stride = t.between(1, 2), pad = t.between(0, 1);
    const ValueId x = short_input(t, {t.between(1, 2), groups * channels, t.between(3, 9), t.between(3, 9)});
    const ValueId w = short_weights(t, {groups * t.between(1, 40), channels, side, side});
    const ValueId y = t.op("Conv", {x, w, t.weights({t.shape(w)[0]})},
                           {{"group", groups}, {"strides", Ints{stride, stride}}, {"pads", Ints(4, pad)}});
    expect_narrow(t, t.maybe() ? t.op("Relu", {y}) : y, {"winograd"});
  }
}

INSTANTIATE_TEST_SUITE_P(NarrowWeights, NarrowPrecision, ::testing::Values("fp16", "bf16"));

class Bf16Activations : public NarrowPrecision {};

// The data is whole numbers and the weights are sparse, so that bfloat16 holds every value on the way.
TEST_F(Bf16Activations, PassFromLayerToLayer) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    t.precision = Precision::bf16;
    const auto layer = [&](ValueId x, int64_t columns) {
      const int64_t side = t.one_of({1, 1, 3}),
                    groups = t.shape(x)[1] % 2 == 0 && columns % 2 == 0 ? t.one_of({1, 1, 2}) : 1;
      Tensor weights = Tensor::zeros(DType::float32, {columns, t.shape(x)[1] / groups, side, side});
      const int64_t depth = weights.size() / columns;
      for (int64_t i = 0; i < 2 * columns; ++i)
        weights.data<float>()[i / 2 * depth + t.between(0, depth - 1)] = t.maybe() ? 1 : -1;
      return t.op(
          "Conv",
          {x, t.builder.add_constant(weights), t.builder.add_constant(multiples(t, {columns}, -1, 1))},
          {{"pads", Ints(4, side / 2)}, {"group", groups}});
    };
    const int64_t wide = t.one_of({16, 24, 80, 128});
    const ValueId stream =
        layer(t.input(multiples(t, {t.between(1, 2), 5, t.between(1, 9), t.between(1, 9)}, -2, 2)), wide);
    const ValueId inner = t.op("Relu", {layer(stream, t.one_of({7, 32, 160}))});
    const ValueId sum = t.op("Relu", {t.op("Add", {layer(inner, wide), stream})});
    Ids outputs{layer(sum, 18)};
    if (t.between(0, 3) == 0) outputs.push_back(t.pick({stream, inner, sum}));
    t.check(outputs, {"winograd", "cpu-planar"});
  }
}

TEST(NarrowWeights, Recurrence) {
  for (int seed = 0; seed < 12; ++seed) {
    Trial t(3 * seed);
    t.precision = Precision::fp16;
    const int64_t hidden = t.between(1, 40), directions = t.between(1, 2);
    const ValueId y =
        t.op("LSTM",
             {t.input({4, t.between(1, 5), 9}), short_weights(t, {directions, 4 * hidden, 9}),
              short_weights(t, {directions, 4 * hidden, hidden})},
             {{"hidden_size", hidden}, {"direction", directions == 2 ? "bidirectional" : "forward"}});
    EXPECT_TRUE(t.check({y}).ends_with("recurrence of float16;")) << seed;
  }
}

TEST(NarrowWeights, ConversionsEqualTheReference) {
  // An odd count, so that every tail is met.
  constexpr int64_t kCount = 65535;
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const cpu::Float16Format& format =
        dtype == DType::float16 ? cpu::float16_kernels().float16 : cpu::float16_kernels().bfloat16;
    std::vector<uint16_t> ours(kCount), right(kCount);
    std::vector<float> floats(kCount), expected(kCount);
    for (int64_t i = 0; i < kCount; ++i) ours[i] = static_cast<uint16_t>(i);
    format.widen(ours.data(), floats.data(), kCount);
    convert(dtype, ours.data(), DType::float32, expected.data(), kCount);
    const auto is_same = [](float a, float b) { return a == b || (std::isnan(a) && std::isnan(b)); };
    EXPECT_TRUE(std::ranges::equal(floats, expected, is_same));
    // Half way to the next is a tie; the others lie on either side of one.
    for (const float share : {0.0F, 0.49F, 0.5F, 0.51F}) {
      for (int64_t i = 0; i + 1 < kCount; ++i)
        floats[i] = share == 0 ? expected[i] : expected[i] + share * (expected[i + 1] - expected[i]);
      format.narrow(floats.data(), ours.data(), kCount);
      convert(DType::float32, floats.data(), dtype, right.data(), kCount);
      EXPECT_TRUE(std::ranges::equal(to_doubles(Tensor(dtype, {kCount}, ours.data(), nullptr)),
                                     to_doubles(Tensor(dtype, {kCount}, right.data(), nullptr)), is_same));
    }
  }
}

}  // namespace
}  // namespace planish
