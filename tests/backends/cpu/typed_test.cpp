// Elementwise operators, casts and GEMMs in the types beside float32, against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

/// Small numbers, and the ends of each type's range once they have wrapped into it.
ValueId edge_cases(Trial& t, const Shape& shape, DType dtype) {
  Ints values;
  while (std::ssize(values) < element_count(shape))
    values.push_back(t.maybe() ? t.between(-9, 9)
                               : t.one_of({0, -1, 31, 32, 63, 64, 127, 128, 255, 65535, 1000003, INT32_MAX,
                                           INT32_MIN, UINT32_MAX, INT64_MAX, INT64_MIN}));
  return t.input(converted(tensor_of(values, shape), dtype));
}

TEST(FastKernels, ArithmeticInEachType) {
  for (const DType dtype : {DType::int8, DType::uint8, DType::int16, DType::uint16, DType::int32,
                            DType::uint32, DType::int64, DType::float64}) {
    for (int seed = 0; seed < 4; ++seed) {
      SCOPED_TRACE(text("{}", dtype));
      Trial t(seed);
      const int64_t width = t.one_of({3, 70, 1500});
      const ValueId a = edge_cases(t, {5, width}, dtype),
                    b = edge_cases(t, t.pick({Shape{width}, Shape{5, 1}, Shape{5, width}}), dtype);
      const auto number = [&](double value) { return t.builder.add_scalar(value, dtype); };
      Ids outputs{t.op("Abs", {a}), t.op("Clip", {a, number(2), number(100)}),
                  t.op("Clip", {a, kNoValue, edge_cases(t, {}, dtype)}),
                  t.op("Where", {t.op("Less", {a, b}), a, b})};
      for (const char* name :
           {"Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "LessOrEqual", "Greater", "GreaterOrEqual"})
        outputs.push_back(t.op(name, {a, b}));
      outputs.push_back(t.op("Pow", {t.whole_numbers({width}, dtype, 0, 11), number(2)}));
      if (is_signed_integer(dtype)) outputs.insert(outputs.end(), {t.op("Neg", {a}), t.op("Relu", {a})});
      if (is_integer(dtype)) {
        for (const char* name : {"Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor"})
          outputs.push_back(t.op(name, {a, b}));
        for (const std::string_view direction : {"LEFT", "RIGHT"})
          outputs.push_back(t.op("BitShift", {a, b}, {{"direction", direction}}));
        outputs.insert(outputs.end(),
                       {t.op("Mod", {a, b}, {{"fmod", true}}), t.op("BitwiseNot", {a}), t.op("Sign", {a})});
      }
      t.check(outputs, {}, true);
    }
  }
}

TEST(FastKernels, CastsBetweenTheUsualTypes) {
  constexpr std::array kTypes{DType::boolean, DType::uint8,   DType::int8,    DType::int16,  DType::int32,
                              DType::int64,   DType::float16, DType::float32, DType::float64};
  // Some are just past a tie of float16, and land on it if they are rounded to float32 first.
  std::vector<double> reals{NAN,
                            INFINITY,
                            -INFINITY,
                            1e300,
                            -1e30,
                            0x1p31,
                            0x1p63,
                            1 + 0x1p-11 + 0x1p-40,
                            1 + 0x1.8p-10 - 0x1p-40,
                            65520 - 1e-9,
                            1e-310,
                            -0.5};
  for (int i = -300; i < 300; ++i) reals.push_back(i * 1.37);
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      const auto is_odd = [](DType dtype) { return dtype == DType::int8 || dtype == DType::int16; };
      if (from == to || (from == DType::float64 && is_odd(to))) continue;
      SCOPED_TRACE(text("{} to {}", from, to));
      Trial t(0);
      const ValueId x =
          is_float(from) ? t.input(converted(tensor_of(reals), from)) : edge_cases(t, {700}, from);
      t.check({cast_to(t.builder, x, to)}, {}, true);
    }
  }
}

TEST(FastKernels, MatMulInWideTypes) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    const DType dtype = t.pick({DType::float64, DType::int32, DType::int64});
    const int64_t m = t.one_of({1, 5, 140}), k = t.between(0, 40), n = t.between(1, 110);
    const auto matrix = [&](const Shape& shape) {
      return is_float(dtype) ? t.whole_numbers(shape, dtype, -99, 99) : edge_cases(t, shape, dtype);
    };
    t.check({t.op("MatMul", {matrix(t.pick({Shape{k}, Shape{m, k}, Shape{2, m, k}})),
                             matrix(t.pick({Shape{k}, Shape{k, n}, Shape{2, k, n}}))})});
  }
}

TEST(FastKernels, Distances) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t depth = t.between(1, 30);
    const auto points = [&](int64_t count) {
      return seed % 2 == 0 ? t.input({count, depth})
                           : t.whole_numbers({count, depth}, DType::float64, -99, 99);
    };
    t.check({t.op("com.microsoft::CDist", {points(t.between(1, 200)), points(t.between(1, 70))},
                  {{"metric", std::string_view(t.maybe() ? "euclidean" : "sqeuclidean")}})});
  }
}

TEST(FastKernels, QuantisationAlongAnAxis) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const DType dtype = t.pick({DType::int8, DType::uint8});
    const Shape shape{3, t.between(2, 9), 16 * t.between(1, 4)};
    const int64_t axis = t.between(0, 2), block = axis == 2 && t.maybe() ? 16 : 0;
    const Shape each = block > 0 ? Shape{3, shape[1], shape[2] / block} : Shape{shape[axis]};
    const ValueId scales = t.op("Exp", {t.weights(each)}), zeros = t.whole_numbers(each, dtype, -9, 9);
    const Attributes attrs{{"axis", axis}, {"block_size", block}};
    t.check({t.op("QuantizeLinear", {t.input(shape, 90), scales, zeros}, attrs),
             t.op("DequantizeLinear", {edge_cases(t, shape, dtype), scales, t.maybe() ? zeros : kNoValue},
                  attrs)});
  }
}

TEST(FastKernels, GeneratorsDrawWhatTheReferenceKernelsDo) {
  for (const int64_t count : {1, 513, 30001}) {
    Trial t(0);
    const ValueId x = t.input({count});
    const auto range = [&](DType dtype, double step) {
      return t.op("Range", {t.builder.add_scalar(-3, dtype),
                            t.input(scalar_tensor(step * static_cast<double>(count), dtype)),
                            t.builder.add_scalar(step, dtype)});
    };
    t.check({t.op("RandomNormalLike", {x}, {{"seed", 1.0F}, {"mean", 0.5F}}),
             t.op("RandomUniformLike", {x}, {{"seed", 2.0F}, {"low", -3.0F}}),
             t.op("Bernoulli", {x}, {{"seed", 3.0F}}), range(DType::int64, 2), range(DType::int32, 3),
             range(DType::float32, 0.3)});
  }
}

TEST(FastKernels, MultinomialDrawsWhatTheReferenceKernelDoes) {
  Trial t(0);
  const std::vector<float> extremes{0, HUGE_VALF, 5, HUGE_VALF, -HUGE_VALF, 1, -HUGE_VALF, 2};
  const auto draw = [&](ValueId x, DType dtype) {
    return t.op("Multinomial", {x},
                {{"seed", 1.0F}, {"sample_size", 50}, {"dtype", static_cast<int64_t>(dtype)}});
  };
  t.check({draw(t.input({70, 301}), DType::int32), draw(t.input(tensor_of(extremes, {2, 4})), DType::int64)});
}

}  // namespace
}  // namespace planish
