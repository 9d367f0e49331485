// The 8-bit kernels against the reference kernels. Integer results must be equal.
#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "base/convert.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

DType byte_type(Trial& t) {
  return t.maybe() ? DType::uint8 : DType::int8;
}

/// Some hold only the two ends of the range, where sums would saturate; some are bell-shaped, as weights are.
Tensor bytes(Trial& t, DType dtype, const Shape& shape) {
  const int64_t lowest = dtype == DType::int8 ? -128 : 0;
  const int64_t kind = t.between(0, 3);
  const auto draw = [&] {
    if (kind == 0) return 255 * t.between(0, 1);
    return kind == 1 ? t.between(0, 255) : t.between(0, 85) + t.between(0, 85) + t.between(0, 85);
  };
  Ints values(static_cast<size_t>(element_count(shape)));
  for (int64_t& value : values) value = lowest + draw();
  return converted(tensor_of(values, shape), dtype);
}

ValueId scales(Trial& t, const Shape& shape, float typical) {
  std::vector<float> values(static_cast<size_t>(element_count(shape)));
  for (float& value : values) value = typical * static_cast<float>(t.between(500, 2000)) / 1000;
  return t.builder.add_constant(tensor_of(values, shape));
}

ValueId zero_point(Trial& t, DType dtype, const Shape& shape = {}) {
  return t.builder.add_constant(bytes(t, dtype, shape));
}

ValueId dequantised_input(Trial& t, DType dtype, const Shape& shape) {
  return t.op("DequantizeLinear",
              {t.input(bytes(t, dtype, shape)), scales(t, {}, 0.05F), zero_point(t, dtype)});
}

ValueId quantised(Trial& t, ValueId x, DType dtype) {
  return t.op("QuantizeLinear", {x, scales(t, {}, 0.06F), zero_point(t, dtype)});
}

/// A MatMul's weights are [depth, columns], and a Conv's [columns, channels, kernel...].
ValueId integer_layer(Trial& t, const Shape& data_shape, const Shape& weight_shape,
                      const Attributes& attrs = {}) {
  const bool is_convolution = weight_shape.size() > 2;
  const int64_t columns = weight_shape[is_convolution ? 0 : 1];
  const DType data_type = byte_type(t), weight_type = byte_type(t);
  const ValueId data = t.input(bytes(t, data_type, data_shape));
  const ValueId data_zero = t.maybe() ? zero_point(t, data_type) : t.input(bytes(t, data_type, {}));
  const ValueId weights = t.builder.add_constant(bytes(t, weight_type, weight_shape));
  const ValueId weight_zero = t.maybe()
                                  ? t.builder.add_scalar(weight_type == DType::int8 ? 0 : 128, weight_type)
                                  : zero_point(t, weight_type, t.maybe() ? Shape{columns} : Shape{});
  if (t.maybe())
    return t.op(is_convolution ? "ConvInteger" : "MatMulInteger", {data, weights, data_zero, weight_zero},
                attrs);

  const float depth = static_cast<float>(element_count(weight_shape)) / static_cast<float>(columns);
  Ids inputs{data,
             scales(t, {}, 0.05F),
             data_zero,
             weights,
             scales(t, t.maybe() ? Shape{columns} : Shape{}, 0.01F / std::sqrt(depth)),
             weight_zero,
             scales(t, {}, 0.2F),
             zero_point(t, byte_type(t))};
  if (is_convolution && t.maybe())
    inputs.push_back(t.op("Cast", {t.weights({columns}, 5000)}, {{"to", DType::int32}}));
  return t.op(is_convolution ? "QLinearConv" : "QLinearMatMul", inputs, attrs);
}

TEST(FastKernels, IntegerDense) {
  std::set<std::string> kernels;
  for (int seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t m = t.one_of({1, 2, 3, 4, 5, 6, 7, 49, 150});
    const int64_t k = t.one_of({1, 2, 7, 16, 65, m > 7 ? 203 : 515, m > 7 ? 64 : 1100});
    const int64_t n = t.between(1, t.maybe() ? 20 : 300);
    kernels.insert(t.check({integer_layer(t, {m, k}, {k, n})}));
  }
  EXPECT_EQ(kernels, (std::set<std::string>{"int8 gemm;", "clipped int8 gemm;"}));
}

TEST(FastKernels, IntegerMatMulOfTwoInputs) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t m = t.one_of({1, 5, 13, 200}), k = t.between(1, 70), n = t.between(1, 150);
    const DType left = byte_type(t), right = byte_type(t);
    const ValueId a = t.input(bytes(t, left, {2, t.between(1, 2), m, k}));
    const ValueId b = t.input(bytes(t, right, t.maybe() ? Shape{k, n} : Shape{2, 1, k, n}));
    const ValueId y =
        t.maybe()
            ? t.op("MatMulInteger", {a, b, t.maybe() ? zero_point(t, left) : kNoValue})
            : t.op("QLinearMatMul", {a, scales(t, {}, 0.05F), zero_point(t, left), b, scales(t, {}, 0.002F),
                                     zero_point(t, right), scales(t, {}, 0.2F), zero_point(t, byte_type(t))});
    EXPECT_EQ(t.check({y}), "pack+int8 gemm;") << seed;
  }
}

TEST(FastKernels, IntegerConvolution) {
  for (int seed = 0; seed < 80; ++seed) {
    Trial t(seed);
    const int64_t groups = t.one_of({1, 1, 2, 3});
    Shape data{t.between(1, 2), groups * t.one_of({2, 3, 8, 35})};
    Shape weights{groups * t.one_of({1, 5, 16, 40}), data[1] / groups};
    Ints strides, dilations, pads;
    for (int64_t rank = t.between(1, 3), axis = 0; axis < rank; ++axis) {
      data.push_back(t.between(5, 18 / rank));
      weights.push_back(t.between(1, 3));
      strides.push_back(t.between(1, 2));
      dilations.push_back(t.between(1, 2));
      pads.insert(pads.end(), {t.between(0, 3), t.between(0, 3)});
    }
    const Attributes attrs{{"group", groups}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
    EXPECT_NE(t.check({integer_layer(t, data, weights, attrs)}).find("int8"), std::string::npos) << seed;
  }
}

TEST(FastKernels, IntegerWinograd) {
  std::string kernels;
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t channels = t.one_of({16, 32, 48}), columns = t.one_of({16, 80, 144});
    const Attributes attrs{{"pads", Ints{t.between(0, 1), 1, 1, t.between(0, 2)}}};
    kernels += t.check({integer_layer(t, {t.between(1, 2), channels, t.between(3, 13), t.between(3, 13)},
                                      {columns, channels, 3, 3}, attrs)});
  }
  EXPECT_NE(kernels.find("int8 winograd F(2,3)"), std::string::npos);
  EXPECT_NE(kernels.find("int8 winograd F(4,3)"), std::string::npos);
}

TEST(FastKernels, IntegerWinogradAtTheLargestSums) {
  // 255 * 127 * 9 * 112 is just under 2^25, the most that F(4,3) can give back.
  for (const auto& [channels, kernel] : {std::pair{112, "F(4,3)"}, std::pair{128, "F(2,3)"}}) {
    Trial t(0);
    const auto filled = [](const Shape& shape, int64_t value, DType dtype) {
      return converted(tensor_of(Ints(static_cast<size_t>(element_count(shape)), value), shape), dtype);
    };
    const ValueId y =
        t.op("ConvInteger", {t.input(filled({1, channels, 18, 18}, 255, DType::uint8)),
                             t.builder.add_constant(filled({32, channels, 3, 3}, -127, DType::int8))});
    EXPECT_NE(t.check({y}).find(kernel), std::string::npos);
  }
}

TEST(FastKernels, IntegerDepthwise) {
  for (int seed = 0; seed < 50; ++seed) {
    Trial t(seed);
    const int64_t channels = t.one_of({1, 7, 16, 24, 40}), size = t.one_of({2, 3, 3, 5, 7});
    const int64_t stride = t.between(1, 2), dilation = size > 3 ? 1 : t.between(1, 2),
                  pad = t.between(0, size / 2);
    const Attributes attrs{{"group", channels},
                           {"strides", Ints(2, stride)},
                           {"dilations", Ints(2, dilation)},
                           {"pads", Ints(4, pad)}};
    const ValueId y = integer_layer(t, {t.between(1, 2), channels, t.between(7, 30), t.between(7, 30)},
                                    {channels, 1, size, size}, attrs);
    EXPECT_NE(t.check({y}).find("int8 depthwise"), std::string::npos) << seed;
  }
}

TEST(FastKernels, IntegerDepthwiseOfThreeByThree) {
  int uses = 0;
  for (int seed = 0; seed < 50; ++seed) {
    Trial t(seed);
    const int64_t channels = t.one_of({32, 33, 48, 72});
    const Attributes attrs{
        {"group", channels},
        {"strides", Ints{t.between(1, 3), t.between(1, 2)}},
        {"dilations", Ints{t.between(1, 2), 1}},
        {"pads", Ints{t.between(0, 2), t.between(1, 3), t.between(0, 2), t.between(0, 3)}}};
    const ValueId y = integer_layer(t, {t.between(1, 2), channels, t.between(5, 12), t.between(2, 20)},
                                    {channels, 1, 3, 3}, attrs);
    uses += static_cast<int>(t.check({y}).find("int8 depthwise 3x3") != std::string::npos);
  }
  EXPECT_GT(uses, 10);
}

TEST(FastKernels, IntegerBottleneck) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const int64_t narrow = t.one_of({3, 16, 24}), wide = t.one_of({20, 48, 96}), size = t.one_of({3, 3, 5});
    // The first is cut into bands even on one thread, and the next two are all padding.
    const std::array<Shape, 3> special{{{1, narrow, 300, 200}, {1, narrow, 0, 9}, {2, narrow, 9, 0}}};
    const Shape image =
        seed < 3 ? special.at(seed) : Shape{t.between(1, 3), narrow, t.between(9, 40), t.between(9, 30)};
    ValueId x = t.input(bytes(t, byte_type(t), image)), zero = zero_point(t, t.builder.dtype(x));
    const auto convolve = [&](const Shape& shape, const Attributes& attrs) {
      const ValueId result_zero = zero_point(t, byte_type(t));
      x = t.op("QLinearConv",
               {x, scales(t, {}, 0.1F), std::exchange(zero, result_zero),
                t.builder.add_constant(bytes(t, DType::int8, shape)), scales(t, {shape[0]}, 0.002F),
                t.maybe() ? t.builder.add_scalar(0, DType::int8) : zero_point(t, DType::int8),
                scales(t, {}, 0.2F), result_zero},
               attrs);
    };
    convolve({wide, narrow, 1, 1}, {});
    Attributes filter{
        {"group", wide}, {"strides", t.several(2, 1, 2)}, {"dilations", Ints{t.between(1, 2), 1}}};
    filter.set(t.maybe() ? Attribute{"pads", t.several(4, 0, 2)} : Attribute{"auto_pad", "SAME_UPPER"});
    if (element_count(image) == 0) filter = {{"group", wide}, {"pads", Ints(4, size - 1)}};
    convolve({wide, 1, size, size}, filter);
    convolve({narrow, wide, 1, 1}, {});
    EXPECT_NE(t.check({x}).find("int8 gemm+depthwise+gemm"), std::string::npos) << seed;
    t.expect_same_bits_without({x}, "cpu-int8-bottlenecks");
  }
}

TEST(FastKernels, ProductsOfBytes) {
  for (int seed = 0; seed < 20; ++seed) {
    Trial t(seed);
    const Shape shape{t.one_of({1, 33, 100, 130001})};
    const ValueId y =
        t.op("Mul", {dequantised_input(t, byte_type(t), shape), dequantised_input(t, byte_type(t), shape)});
    const ValueId result = quantised(t, t.maybe() ? y : t.op("Relu", {y}), byte_type(t));
    EXPECT_EQ(t.check({result}), "int8 multiply;") << seed;
    t.expect_same_bits_without({result}, "cpu-bytes");
  }
}

TEST(FastKernels, Quantisation) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const Shape shape{t.one_of({1, 7, 33, 100, 130001})};
    Ids outputs = t.builder.op("DynamicQuantizeLinear", {t.input(shape)}, {}, 3);
    outputs.push_back(quantised(t, t.input(shape, 5), byte_type(t)));
    outputs.push_back(dequantised_input(t, byte_type(t), shape));
    // Halves, which must round to even whatever the zero point is.
    const Tensor whole = converted(bytes(t, DType::int8, {45}), DType::float32);
    outputs.push_back(t.op("QuantizeLinear", {t.input(whole), t.builder.add_scalar(2, DType::float32),
                                              zero_point(t, byte_type(t))}));
    t.check(outputs);
  }
}

TEST(FastKernels, DynamicallyQuantisedDense) {
  for (int seed = 0; seed < 30; seed += 3) {
    Trial t(seed);
    const int64_t m = t.between(1, 40), k = t.between(1, 90), n = t.between(2, 90);
    const Ids data = t.builder.op("DynamicQuantizeLinear", {t.input({m, k})}, {}, 3);
    ValueId y =
        t.op("MatMulInteger", {data[0], t.builder.add_constant(bytes(t, DType::int8, {k, n})), data[2]});
    y = t.op("Mul", {t.op("Cast", {y}, {{"to", DType::float32}}),
                     t.op("Mul", {data[1], scales(t, t.maybe() ? Shape{n} : Shape{}, 0.01F)})});
    y = t.op("Gelu", {t.op("Add", {t.op("Add", {y, t.weights({n})}), t.input({m, n})})});
    EXPECT_TRUE(t.check({y}).ends_with("int8 gemm;")) << seed;
  }
}

TEST(FastKernels, ValuesStayInBytes) {
  for (int seed = 0; seed < 105; ++seed) {
    Trial t(seed);
    const DType dtype = byte_type(t);
    const Shape shape{t.between(1, 2), t.one_of({3, 16, 45}), t.between(3, 9), t.between(3, 9)};
    const auto image = [&] {
      // The pool leaves it with its channels last, as a convolution would.
      const ValueId pixels =
          t.op("MaxPool", {t.input(bytes(t, dtype, shape))}, {{"kernel_shape", Ints{1, 1}}});
      return t.op("DequantizeLinear", {pixels, scales(t, {}, 0.05F), zero_point(t, dtype)});
    };
    const Attributes window{
        {"kernel_shape", Ints{3, 2}}, {"pads", Ints{1, 0, 1, 1}}, {"strides", Ints{2, 1}}};
    const auto layer = [&](int kind) {
      switch (kind) {
        case 0:
          return t.op("Add", {image(), image()});
        case 1:
          return t.op("Relu", {t.op("Add", {image(), image()})});
        case 2:
          return t.op("MaxPool", {image()}, window);
        case 3:
          return t.op("AveragePool", {image()}, window);
        case 4:
          return t.op("GlobalAveragePool", {image()});
        case 5:
          return t.op("Concat", {image(), t.op("Relu", {image()})}, {{"axis", 1}});
        default:
          return t.op("Flatten", {t.op("Tanh", {t.op("Mul", {image(), t.weights({1})})})});
      }
    };
    const std::string kernels = t.check({quantised(t, layer(seed % 7), dtype)});
    EXPECT_EQ(kernels.find("quantise"), std::string::npos) << seed << ": " << kernels;
  }
}

TEST(FastKernels, IntegerResize) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const DType dtype = byte_type(t);
    const Shape shape{t.between(1, 2), t.one_of({3, 16, 45}), t.between(1, 9), t.between(1, 40)};
    ValueId pixels = t.input(bytes(t, dtype, shape));
    if (t.maybe()) pixels = t.op("MaxPool", {pixels}, {{"kernel_shape", Ints{1, 1}}});
    // With these scales and factors, every sum is exact.
    const auto scale = [&] { return t.builder.add_scalar(t.pick({0.25, 0.5}), DType::float32); };
    const ValueId image = t.op("DequantizeLinear", {pixels, scale(), zero_point(t, dtype)});
    const ValueId sizes =
        t.ints({shape[0], shape[1], shape[2] * t.one_of({1, 2}), shape[3] * t.one_of({1, 2, 4})});
    const ValueId y =
        t.op("Resize", {image, kNoValue, kNoValue, sizes}, {{"mode", t.pick({"nearest", "linear"})}});
    const std::string kernels = t.check({t.op("QuantizeLinear", {y, scale(), zero_point(t, byte_type(t))})});
    EXPECT_EQ(kernels.find("quantise"), std::string::npos) << seed << ": " << kernels;
  }
}

TEST(FastKernels, DepthToSpaceWithChannelsLast) {
  for (int seed = 0; seed < 12; ++seed) {
    Trial t(seed);
    const int64_t block = t.between(1, 3);
    const ValueId x =
        t.input(bytes(t, byte_type(t), {2, block * block * t.between(1, 20), t.between(1, 5), 7}));
    const ValueId image = t.op("MaxPool", {x}, {{"kernel_shape", Ints{1, 1}}});
    t.check({t.op("DepthToSpace", {image}, {{"blocksize", block}, {"mode", t.pick({"DCR", "CRD"})}})});
  }
}

}  // namespace
}  // namespace planish
