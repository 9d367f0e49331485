// GEMMs, convolution and attention against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

ValueId activated(Trial& t, ValueId x) {
  switch (t.between(0, 4)) {
    case 0:
      return t.op("Relu", {x});
    case 1:
      return t.op("Clip",
                  {x, t.builder.add_scalar(-0.5, DType::float32), t.builder.add_scalar(6, DType::float32)});
    case 2:
      return t.op("Swish", {x});
    case 3:
      return t.op("LeakyRelu", {x});
    default:
      return x;
  }
}

ValueId with_epilogue(Trial& t, ValueId x) {
  // The residual is computed, so that the result can take its place.
  if (t.maybe()) x = t.op("Add", {x, t.op("Neg", {t.input(t.shape(x))})});
  return activated(t, x);
}

ValueId convolved(Trial& t, ValueId x, int64_t columns, const Ints& kernel, const Attributes& attrs = {}) {
  Shape shape{columns, t.shape(x)[1] / attrs.get_int("group", 1)};
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  const float spread = 1 / std::sqrt(static_cast<float>(product(shape, 1, shape.size())));
  return t.op("Conv", {x, t.weights(shape, spread), t.maybe() ? t.weights({columns}) : kNoValue}, attrs);
}

Shape image(Trial& t, int64_t channels, const Ints& sizes) {
  Shape shape{t.between(1, 2), channels};
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  return shape;
}

TEST(FastKernels, Dense) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const int64_t m = t.one_of({1, 1, 2, 3, 4, 5, 6, 7, 13, 49, 300});
    const int64_t k = t.one_of({1, 2, 7, 16, 65, m > 49 ? 33 : 513, m > 13 ? 64 : 1100});
    const int64_t n = seed % 5 == 0 ? 24 : t.between(1, t.maybe() ? 20 : 200);
    ValueId y = t.op("MatMul", {t.input({m, k}), t.weights({k, n}, 0.1F)});
    if (t.maybe()) y = t.op("Add", {t.weights({n}), y});
    EXPECT_TRUE(t.check({with_epilogue(t, y)}).ends_with(m == 1 ? "gemv;" : "gemm;")) << seed;
  }
}

TEST(FastKernels, DenseInEveryShapeOfTile) {
  for (int64_t n = 4; n <= 164; n += 4) {
    Trial t(static_cast<int>(n));
    const ValueId weights = t.weights({5, n});
    // The tallest is taken row by row, and the others panel by panel.
    Ids products;
    for (const int64_t m : {1, 2, 3, 4, 11, 197})
      products.push_back(with_epilogue(t, t.op("MatMul", {t.input({m, 5}), weights})));
    EXPECT_NE(t.check(products).find("gemm;"), std::string::npos) << n;
  }
}

TEST(FastKernels, SkippingZerosChangesNoBit) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const int64_t k = t.one_of({32, 40, 64, 104, 576}), n = 16 * t.between(2, 13),
                  side = t.between(3, k > 104 ? 6 : 15);
    // From nearly all zeros to half; the tasks of a step may well decide differently.
    const ValueId shift = t.builder.add_scalar(0.5 * static_cast<double>(t.between(0, 4)), DType::float32);
    const ValueId x = t.op("Relu", {t.op("Sub", {t.input({1, k, side, side}), shift})});
    const Attributes window{{"strides", Ints{2, 1}}, {"pads", Ints{1, 1, 0, 0}}};
    const Ids y{
        with_epilogue(t, t.maybe() ? convolved(t, x, n, {1, 1}) : convolved(t, x, n, {2, 3}, window))};
    t.check(y);
    t.expect_same_bits_without(y, "cpu-skip-zeros");
  }
}

TEST(FastKernels, ALargeBiasDoesNotSwallowSmallProducts) {
  // Each product is below half a unit in the bias's last place.
  const auto filled = [](const Shape& shape, auto value_at) {
    Tensor tensor = Tensor::zeros(DType::float32, shape);
    for (int64_t i = 0; i < tensor.size(); ++i) tensor.data<float>()[i] = value_at(i);
    return tensor;
  };
  for (const int64_t rows : {1, 5, 48}) {
    for (const int64_t spacing : {1, 2}) {
      Trial t(0);
      const ValueId x = t.input(filled({rows, 512}, [&](int64_t i) { return i % spacing == 0 ? 1.F : 0.F; }));
      const ValueId weights = t.builder.add_constant(filled({512, 64}, [](int64_t) { return 0x1p-25F; }));
      const ValueId bias = t.builder.add_constant(filled({64}, [](int64_t) { return 1.F; }));
      const Tensor y = t.result(t.op("Gemm", {t.op("Relu", {x}), weights, bias}));
      for (const float sum : y.values<float>()) ASSERT_EQ(sum, spacing == 1 ? 1 + 0x1p-16F : 1 + 0x1p-17F);
    }
  }
}

TEST(FastKernels, ZerosTimesInfiniteWeightsAreNaN) {
  Trial t(0);
  Tensor weights = Tensor::zeros(DType::float32, {64, 64});
  weights.data<float>()[70] = INFINITY;
  t.check({t.op("MatMul", {t.op("Relu", {t.input(Tensor::zeros(DType::float32, {16, 64}))}),
                           t.builder.add_constant(weights)})});
}

TEST(FastKernels, MatMulOfTwoInputs) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const int64_t m = t.between(1, 70), k = t.between(0, 40), n = t.between(1, 70);
    const std::vector<Shape> lefts{{k}, {m, k}, {3, m, k}, {2, 1, m, k}};
    const std::vector<Shape> rights{{k}, {k, n}, {3, k, n}, {1, 1, k, n}};
    const ValueId a = t.maybe() ? t.input(lefts[t.between(0, 3)])
                                : t.op("Transpose", {t.input({m, 3, k})}, {{"perm", Ints{1, 0, 2}}});
    const ValueId b = t.maybe() ? t.input(rights[t.between(0, 3)])
                                : t.op("Transpose", {t.input({n, 3, k})}, {{"perm", Ints{1, 2, 0}}});
    const std::string kernels = t.check({t.op("MatMul", {a, b})});
    EXPECT_TRUE(kernels == "pack+gemm;" || kernels == "gemv;") << seed;
  }
}

TEST(FastKernels, Convolution) {
  for (int seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const int64_t rank = t.one_of({1, 2, 2, 2, 3});
    const int64_t groups = t.one_of({1, 1, 1, 2, 3});
    const ValueId x = t.input(image(t, groups * t.one_of({1, 2, 3, 8, 33, rank == 3 ? 5 : 70}),
                                    t.several(rank, 7, rank == 1 ? 90 : 30 / rank)));
    const ValueId y = convolved(t, x, groups * t.between(1, 40), t.several(rank, 1, 4),
                                {{"group", groups},
                                 {"strides", t.several(rank, 1, 3)},
                                 {"dilations", t.several(rank, 1, 2)},
                                 {"pads", t.several(2 * rank, 0, 5)}});
    t.check({with_epilogue(t, y)}, {"winograd", "cpu-planar"});
  }
}

TEST(FastKernels, Winograd) {
  std::string kernels;
  for (int seed = 0; seed < 36; ++seed) {
    Trial t(seed);
    const bool is_deep = seed % 4 == 0;
    const ValueId x =
        t.input(image(t, 16 * (is_deep ? 8 : t.between(1, 3)), t.several(2, 3, is_deep ? 8 : 26)));
    kernels += t.check({with_epilogue(
        t, convolved(t, x, 16 * (is_deep ? 9 : t.between(1, 5)), {3, 3}, {{"pads", t.several(4, 0, 2)}}))});
  }
  EXPECT_NE(kernels.find("F(2,3)"), std::string::npos);
  EXPECT_NE(kernels.find("F(4,3)"), std::string::npos);
}

TEST(FastKernels, WinogradInGroups) {
  for (int seed = 0; seed < 24; ++seed) {
    Trial t(seed);
    const int64_t groups = 2 * t.between(1, 3), width = t.one_of({16, 24, 24, 32, 48});
    const ValueId x = t.input(image(t, groups * width, t.several(2, 10, 16)));
    const ValueId y =
        convolved(t, x, groups * width, {3, 3}, {{"group", groups}, {"pads", t.several(4, 1, 2)}});
    EXPECT_NE(t.check({with_epilogue(t, y)}).find("winograd"), std::string::npos) << seed;
  }
}

TEST(FastKernels, WinogradInOneDimension) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const int64_t kernel = t.one_of({3, 3, 4, 5, 7, 10});
    const int64_t dilation = t.one_of({1, 1, 2, 5});
    const ValueId x = t.input(image(t, 16 * t.between(3, 4), {kernel * dilation + t.between(60, 200)}));
    const ValueId y =
        convolved(t, x, 16 * t.between(3, 6), {kernel},
                  {{"dilations", Ints{dilation}}, {"pads", t.several(2, 0, kernel * dilation)}});
    EXPECT_NE(t.check({with_epilogue(t, y)}).find("1-D winograd"), std::string::npos) << seed;
  }
}

TEST(FastKernels, WinogradOfStrideTwo) {
  for (int seed = 0; seed < 24; ++seed) {
    Trial t(seed);
    const ValueId x = t.input(image(t, 16 * t.between(3, 4), t.several(2, 34, 41)));
    const ValueId y = convolved(t, x, 16 * t.between(4, 5), {3, 3},
                                {{"strides", Ints{2, 2}}, {"pads", t.several(4, 0, 2)}});
    EXPECT_NE(t.check({with_epilogue(t, y)}).find("strided winograd"), std::string::npos) << seed;
  }
}

TEST(FastKernels, DenseLayerOfJoinedChannels) {
  for (int seed = 0; seed < 24; ++seed) {
    Trial t(seed);
    const int64_t rows = t.one_of({1, 7, 300}), first = t.between(8, 40), second = t.between(8, 40),
                  depth = first + 2 * second + 9;
    const Ids halves = t.builder.op("Split", {t.input({2, rows, first + second}), t.ints({first, second})},
                                    {{"axis", -1}}, 2);
    const ValueId inner = t.op("Concat", {halves[1], t.input({2, rows, 9})}, {{"axis", 2}});
    ValueId x = t.op("Concat", {halves[0], inner, t.op("Neg", {halves[1]})}, {{"axis", -1}});
    if (t.maybe())
      x = t.op("Relu", {t.op("Add", {t.op("Mul", {x, t.weights({depth})}), t.weights({1, depth})})});
    const ValueId y = t.op("MatMul", {x, t.weights({depth, t.one_of({5, 64, 200})}, 0.1F)});
    t.check({with_epilogue(t, y)});
    t.expect_same_bits_without({y}, "cpu-joined-rows");
  }
}

TEST(FastKernels, WinogradSparesMasksAndDecisions) {
  Trial t(0);
  const ValueId x = t.input({1, 16, 16, 16});
  const ValueId ones =
      t.op("Expand", {t.builder.add_scalar(1, DType::float32), t.builder.add_ints({16, 16, 3, 3})});
  const ValueId rounded = t.op("Floor", {convolved(t, x, 16, {3, 3})});
  EXPECT_EQ(t.check({t.op("Conv", {x, ones}), rounded}).find("winograd"), std::string::npos);
}

TEST(FastKernels, Depthwise) {
  for (int seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t channels = t.one_of({1, 3, 8, 16, 20, 37});
    const int64_t width = t.one_of({2, 3, 3, 5, 7});
    const int64_t dilation = t.one_of({1, 1, 1, 2});
    const ValueId x = t.input(image(t, channels, {t.between(5, 9), t.between(13, 50)}));
    const ValueId y = convolved(t, x, channels, {t.between(2, 5), width},
                                {{"group", channels},
                                 {"strides", t.several(2, 1, 2)},
                                 {"dilations", Ints{1, dilation}},
                                 {"pads", t.several(4, 0, 3)}});
    EXPECT_NE(t.check({activated(t, y)}, {"cpu-planar"}).find("depthwise"), std::string::npos) << seed;
  }
}

TEST(FastKernels, NarrowGroups) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t members = t.one_of({4, 8}), groups = t.between(4, 9), channels = members * groups;
    ValueId x = t.input(image(t, channels, {t.between(5, 9), t.between(3, 40)}));
    if (t.maybe()) x = convolved(t, x, channels, {1, 1});
    const ValueId y =
        convolved(t, x, channels, {t.between(1, 3), 3},
                  {{"group", groups}, {"strides", t.several(2, 1, 2)}, {"pads", t.several(4, 0, 3)}});
    EXPECT_NE(t.check({activated(t, y)}, {"cpu-planar"}).find("depthwise"), std::string::npos) << seed;
  }
}

TEST(FastKernels, Bottleneck) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const bool expands = seed % 4 != 0;
    const bool projects = seed % 4 != 1;
    ValueId y = t.input(image(t, t.between(4, 24), {t.between(5, 12), t.between(31, 40)}));
    if (expands) y = t.op("Relu", {convolved(t, y, t.between(8, 50), {1, 1})});
    const int64_t wide = t.shape(y)[1];
    y = convolved(t, y, wide, {3, t.one_of({3, 5})},
                  {{"group", wide},
                   {"strides", t.several(2, 1, 2)},
                   {"dilations", Ints{t.between(1, 2), 1}},
                   {"pads", t.several(4, 0, 2)}});
    y = t.op("Clip", {y, t.builder.add_scalar(0, DType::float32), t.builder.add_scalar(6, DType::float32)});
    if (projects) y = with_epilogue(t, convolved(t, y, t.between(1, 30), {1, 1}));
    const std::string wanted = text("{}depthwise{};", expands ? "gemm+" : "", projects ? "+gemm" : "");
    EXPECT_NE(t.check({y}, {"cpu-planar"}).find(wanted), std::string::npos) << seed;
  }
}

TEST(FastKernels, SqueezeAndExcite) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t channels = t.between(2, 50);
    ValueId x = convolved(t, t.input(image(t, 4, t.several(2, 3, 30))), channels, {1, 1});
    if (t.maybe()) x = activated(t, convolved(t, x, channels, {3, 3}, {{"group", channels}}));
    const ValueId gates = t.op("Sigmoid", {convolved(t, t.op("GlobalAveragePool", {x}), channels, {1, 1})});
    // With few columns, it is the weights that are gated.
    const ValueId y = convolved(t, t.op("Mul", {gates, x}), t.between(1, t.maybe() ? 20 : 90), {1, 1});
    EXPECT_EQ(t.check({activated(t, y)}, {"cpu-planar"}).find("elementwise"), std::string::npos) << seed;
  }
}

TEST(FastKernels, MeansOfADepthwiseConvolution) {
  for (const Ints& axes : {Ints{2, 3}, Ints{3}, Ints{2}, Ints{1, 3}, Ints{0, 1, 2, 3}}) {
    Trial t(static_cast<int>(axes.back() + axes.front()));
    const ValueId x = convolved(t, t.input({2, 20, 9, 12}), 20, {3, 3}, {{"group", 20}});
    const ValueId mean = t.op("ReduceMean", {x, t.builder.add_ints(axes)}, {{"keepdims", t.maybe()}});
    EXPECT_NE(t.check({mean, t.op("GlobalAveragePool", {x})}).find("depthwise"), std::string::npos);
  }
}

TEST(FastKernels, TransposedConvolution) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3);
    const int64_t channels = t.between(1, 9), columns = t.between(1, 9);
    const Ints strides = t.several(rank, 1, 3);
    Shape kernel{channels, columns};
    for (const int64_t stride : strides)
      kernel.push_back(stride * t.between(1, 2) + t.between(0, stride - 1));
    t.check(
        {t.op("ConvTranspose",
              {t.input(image(t, channels, t.several(rank, 5, 7))), t.weights(kernel), t.weights({columns})},
              {{"strides", strides}, {"pads", t.several(2 * rank, 0, 2)}})});
  }
}

}  // namespace
}  // namespace planish
