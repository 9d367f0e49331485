// Elementwise programs, row kernels, pooling and data movement against the reference kernels.
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>

#include "base/convert.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

/// From denormals to the largest float, of both signs, and densely where functions bend.
Tensor landmarks() {
  std::vector<float> values{0.0F,     -0.0F, NAN,   INFINITY, -INFINITY, FLT_MAX,
                            -FLT_MAX, 88.7F, 88.8F, -87.4F,   -103.0F,   200};
  for (int exponent = -149; exponent < 127; exponent += 3)
    values.insert(values.end(), {std::ldexp(1.3F, exponent), -std::ldexp(1.3F, exponent)});
  for (int step = -2000; step <= 2000; ++step)
    values.push_back(static_cast<float>(step) / 128 * (step % 7 == 0 ? 6.1F : 1));
  return tensor_of(values);
}

Shape any_shape(Trial& t, int64_t rank) {
  Shape shape;
  for (int64_t i = 0; i < rank; ++i) shape.push_back(t.between(1, 5));
  shape[t.between(0, rank - 1)] = t.one_of({1, 9, 33, 250, rank > 3 ? 70 : 1100});
  return shape;
}

TEST(FastKernels, FunctionsOfOneValue) {
  for (const char* name :
       {"Abs",       "Acos",     "Acosh",  "Asin",        "Asinh",     "Atan",       "Atanh",
        "Ceil",      "Celu",     "Cos",    "Cosh",        "Elu",       "Erf",        "Exp",
        "Expm1",     "Floor",    "Gelu",   "HardSigmoid", "HardSwish", "IsInf",      "IsNaN",
        "LeakyRelu", "Log",      "Log1p",  "Mish",        "Neg",       "Reciprocal", "Relu",
        "Round",     "Selu",     "Shrink", "Sigmoid",     "Sign",      "Sin",        "Sinh",
        "Softplus",  "Softsign", "Sqrt",   "Swish",       "Tan",       "Tanh",       "ThresholdedRelu"}) {
    SCOPED_TRACE(name);
    Trial t(0);
    t.check({t.op(name, {t.input(landmarks())})}, {}, true);
  }
  Trial t(0);
  t.check({t.op("Gelu", {t.input(landmarks())}, {{"approximate", "tanh"}})}, {}, true);
  t.check({t.op("IsInf", {t.input(landmarks())}, {{"detect_negative", false}})});
  t.check({t.op("Celu", {t.input({500}, 2)}, {{"alpha", -2.0F}})}, {}, true);
}

TEST(FastKernels, RemaindersOfFloatsAreExact) {
  for (const float divisor : {0.3F, -7.0F, 1e-30F, 0.0F, INFINITY}) {
    Trial t(0);
    const Tensor dividends = landmarks();
    const Tensor rests = t.result(
        t.op("Mod", {t.input(dividends), t.builder.add_scalar(divisor, DType::float32)}, {{"fmod", true}}));
    for (int64_t i = 0; i < rests.size(); ++i) {
      const float expected = std::fmod(dividends.data<float>()[i], divisor), rest = rests.data<float>()[i];
      EXPECT_TRUE(std::isnan(expected) ? std::isnan(rest)
                                       : rest == expected && std::signbit(rest) == std::signbit(expected))
          << i;
    }
  }
}

TEST(FastKernels, FunctionsOfFloat64) {
  std::vector<double> values = to_doubles(landmarks());
  values.insert(values.end(), {709.7, 709.9, -708.5, -745.0, -746.0, 1e300, -1e300, 1e-300});
  for (const char* name : {"Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "IsNaN", "LeakyRelu", "Log", "Neg",
                           "Reciprocal", "Relu", "Round", "Sigmoid", "Sin", "Sqrt", "Tanh"}) {
    SCOPED_TRACE(name);
    Trial t(0);
    t.check({t.op(name, {t.input(tensor_of(values))})}, {}, true);
  }
}

TEST(FastKernels, FunctionsOfTwoValues) {
  const std::vector<float> numbers{0.0F,  -0.0F,    1,   2,        -2.5F,    1e-40F,
                                   1e30F, -FLT_MAX, NAN, INFINITY, -INFINITY};
  for (const char* name : {"Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "Less", "LessOrEqual", "Greater",
                           "GreaterOrEqual", "Equal"}) {
    SCOPED_TRACE(name);
    Trial t(0);
    const ValueId row = t.input(tensor_of(numbers));
    Ids outputs{t.op(name, {row, t.input(tensor_of(numbers, {std::ssize(numbers), 1}))})};
    for (const float number : numbers) {
      const ValueId constant = t.builder.add_scalar(number, DType::float32);
      outputs.insert(outputs.end(), {t.op(name, {row, constant}), t.op(name, {constant, row})});
    }
    t.check(outputs, {}, true);
  }
}

TEST(FastKernels, Logic) {
  for (const char* name : {"And", "Or", "Xor"}) {
    Trial t(0);
    const auto truths = [&](const Shape& shape) { return t.op("Less", {t.input(shape), t.input(shape)}); };
    const ValueId always = t.builder.add_scalar(1, DType::boolean);
    t.check({t.op(name, {truths({9, 37}), truths({37})}), t.op(name, {truths({70}), always})});
  }
}

TEST(FastKernels, ChainsThatBroadcastAreOnePass) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const Shape shape = any_shape(t, t.between(2, 4));
    const auto operand = [&] {
      Shape part(shape.begin() + t.between(0, std::ssize(shape)), shape.end());
      for (int64_t& size : part) size = t.maybe() ? size : 1;
      return t.input(part);
    };
    const ValueId x = t.op("Sub", {t.input(shape), operand()});
    const ValueId is_large = t.op("Greater", {x, operand()});
    const ValueId picked = t.op("Where", {is_large, t.op("PRelu", {x, operand()}), operand()});
    const ValueId y =
        t.op("Add", {picked, t.op("Cast", {t.op("Not", {is_large})}, {{"to", DType::float32}})});
    EXPECT_EQ(t.check({t.maybe() ? y : t.op("Cast", {y}, {{"to", DType::boolean}})}), "elementwise;") << seed;
  }
}

TEST(FastKernels, SoftmaxNormsAndReductions) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const Shape shape = any_shape(t, 3);
    const ValueId x = t.op("Add", {t.input(shape, 3), t.builder.add_scalar(20, DType::float32)});
    const ValueId gain = t.weights({shape[2]});
    const ValueId channels = t.weights({shape[1]});
    const int64_t first = t.between(0, 2);
    const ValueId axes = t.builder.add_ints(axis_range(first, t.between(first + 1, 3)));
    t.check({t.op("Softmax", {x}), t.op("LayerNormalization", {x, gain, t.maybe() ? gain : kNoValue}),
             t.op("RMSNormalization", {x, gain}), t.op("InstanceNormalization", {x, channels, channels}),
             t.op("GroupNormalization", {x, channels, channels}, {{"num_groups", 1}}),
             t.op("ReduceSum", {x, axes}), t.op("ReduceMax", {x, axes}),
             t.op("ReduceMean", {x, axes}, {{"keepdims", 0}}), t.op("GlobalAveragePool", {x}),
             t.op("GlobalMaxPool", {x})});
  }
}

TEST(FastKernels, NormsSurviveSquaresThatOverflow) {
  Trial t(0);
  t.check({t.op("LayerNormalization", {t.input({3, 50}, 1e30F), t.weights({50})})});
}

TEST(FastKernels, Pooling) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    Shape shape{t.between(1, 2), t.one_of({1, 5, 16, 70})};
    Ints kernel, strides, dilations, pads;
    for (int64_t axis = t.between(1, 3); axis > 0; --axis) {
      shape.push_back(t.between(5, 9));
      kernel.push_back(t.between(1, 3));
      strides.push_back(t.between(1, 3));
      dilations.push_back(t.between(1, 2));
      pads.insert(pads.end(), {t.between(0, 3), t.between(0, 3)});
    }
    Attributes attrs{{"kernel_shape", kernel},
                     {"strides", strides},
                     {"dilations", dilations},
                     {"pads", pads},
                     {"ceil_mode", t.maybe()}};
    const ValueId x = t.input(shape);
    const ValueId largest = t.op("MaxPool", {x}, attrs);
    attrs.set({"count_include_pad", t.maybe()});
    const Ids both{largest, t.op("AveragePool", {x}, attrs)};
    t.check(both, {"cpu-planar"});
    t.check(both, {"cpu-pooling"});
  }
}

TEST(FastKernels, ImagesStayChannelsLast) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const ValueId x =
        t.op("MaxPool", {t.input({2, 12, t.between(3, 9), t.between(3, 9)})}, {{"kernel_shape", Ints{2, 2}}});
    const Ids halves = t.builder.op("Split", {x}, {{"axis", 1}, {"num_outputs", 2}}, 2);
    ValueId y = t.op("Concat", {t.op("Mul", {halves[1], t.weights({6, 1, 1})}), halves[0]}, {{"axis", -3}});
    y = t.op("Pad", {y, t.builder.add_ints({0, 0, 1, 0, 0, 0, 2, 1})});
    y = t.op("Slice", {y, t.builder.add_ints({1}), t.builder.add_ints({-1}), t.builder.add_ints({2})});
    const std::string_view mode =
        t.has_special_values() ? "nearest" : std::array{"nearest", "linear", "cubic"}[t.between(0, 2)];
    y = t.op("Resize", {y, kNoValue, t.builder.add_constant(tensor_of(std::vector<float>{1, 1, 2, 1.5F}))},
             {{"mode", mode}});
    // One transposition in, four moves, and one transposition out.
    EXPECT_EQ(t.check({t.op("Softmax", {y}, {{"axis", 1}})}),
              "copy;max pool;copy;elementwise;copy;copy;copy;resize;softmax;copy;")
        << seed;
  }
}

TEST(FastKernels, DataMovement) {
  for (int seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 4);
    const Shape shape = any_shape(t, rank);
    ValueId x = t.op("Neg", {t.input(shape, 50)});
    if (t.maybe()) x = t.op("Less", {x, t.builder.add_scalar(0, DType::float32)});
    Ints permutation = axis_range(0, rank);
    for (int64_t i = 1; i < rank; ++i) std::swap(permutation[i], permutation[t.between(0, i)]);
    const int64_t axis = t.between(0, rank - 1);
    const auto one = [&](int64_t value) { return t.builder.add_ints({value}); };
    const ValueId part = t.op("Slice", {x, one(t.between(-6, 6)), one(t.between(-9, 300)), one(axis),
                                        one(t.one_of({1, 1, 2, -1}))});
    const ValueId picks = t.input(tensor_of(Ints{-1, 0, shape[axis] / 2}));
    Shape wider = shape;
    wider.insert(wider.begin(), t.between(1, 2));
    t.check({t.op("Transpose", {x}, {{"perm", permutation}}), part,
             t.op("Concat", {part, x, x}, {{"axis", axis}}), t.op("Gather", {x, picks}, {{"axis", axis}}),
             t.op("Expand", {x, t.builder.add_ints(wider)})});
  }
}

}  // namespace
}  // namespace planish
