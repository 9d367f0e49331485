// Reductions, searches, scans and selection against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

/// The axis may be long or short, and first, last or in between.
struct AxisCase {
  explicit AxisCase(Trial& t)
      : shape(t.several(t.between(1, 4), 1, 3)), axis(t.between(0, std::ssize(shape) - 1)) {
    shape[t.between(0, std::ssize(shape) - 1)] = t.one_of({5, 130, 512, 700});
    shape[axis] = t.one_of({1, 2, 3, 4, 7, 23, 24, 70, element_count(shape) / shape[axis] > 40 ? 33 : 1500});
  }

  ValueId input(Trial& t, DType dtype) const {
    return dtype == DType::float32 && t.maybe() ? t.input(shape) : t.whole_numbers(shape, dtype, -4, 5);
  }

  Shape shape;
  int64_t axis;
};

constexpr DType kSummed[] = {DType::float32, DType::float32, DType::float64, DType::int32, DType::int64};

TEST(FastKernels, Reductions) {
  for (int seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const AxisCase along(t);
    const DType dtype = t.pick(kSummed);
    const ValueId x = along.input(t, dtype);
    const int64_t other = t.between(0, std::ssize(along.shape) - 1);
    const ValueId axes =
        t.ints(other == along.axis || t.maybe() ? Ints{along.axis} : Ints{along.axis, other});
    Ids outputs;
    const auto add = [&](std::string_view name, ValueId data) {
      outputs.push_back(t.op(name, {data, axes}, {{"keepdims", t.maybe()}}));
    };
    for (const char* name :
         {"ReduceSum", "ReduceMean", "ReduceSumSquare", "ReduceL1", "ReduceMax", "ReduceMin"})
      add(name, x);
    add("ReduceProd", t.op("Sign", {t.whole_numbers(along.shape, dtype, -400, 400)}));
    if (is_float(dtype)) add("ReduceL2", x);
    if (is_float(dtype)) add("ReduceLogSum", t.op("Abs", {x}));
    if (dtype == DType::float32) add("ReduceLogSumExp", x);
    add(t.maybe() ? "ReduceMax" : "ReduceMin",
        t.whole_numbers(along.shape, t.pick({DType::uint8, DType::boolean}), 0, 9));
    t.check(outputs);
  }
}

TEST(FastKernels, OperatorsAlongOneAxis) {
  for (int seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const AxisCase along(t);
    const DType dtype = t.pick(kSummed);
    const ValueId x = along.input(t, dtype),
                  axis = t.builder.add_scalar(static_cast<double>(along.axis), DType::int64);
    const Attributes scan{{"exclusive", t.maybe()}, {"reverse", t.maybe()}}, plain{{"axis", along.axis}};
    Ids outputs{t.op(t.maybe() ? "ArgMax" : "ArgMin", {x},
                     {{"axis", along.axis}, {"select_last_index", t.maybe()}, {"keepdims", t.maybe()}}),
                t.op("CumSum", {x, axis}, scan), t.op("CumProd", {t.op("Sign", {x}), axis}, scan)};
    if (is_float(dtype))
      outputs.insert(outputs.end(), {t.op("Softmax", {x}, plain), t.op("Hardmax", {x}, plain)});
    if (dtype == DType::float32)
      outputs.insert(outputs.end(),
                     {t.op("LogSoftmax", {x}, plain),
                      t.op("LpNormalization", {x}, {{"axis", along.axis}, {"p", t.between(1, 2)}})});
    t.check(outputs);
  }
}

TEST(FastKernels, LogSoftmaxKeepsASmallLogProbability) {
  for (const int64_t axis : {0, 1}) {
    Trial t(0);
    const Tensor y = t.result(t.op(
        "LogSoftmax", {t.input(tensor_of(std::vector<float>{0, -30, -30, 0}, {2, 2}))}, {{"axis", axis}}));
    EXPECT_NEAR(y.data<float>()[0] / -std::exp(-30.0), 1, 1e-5);
  }
}

TEST(FastKernels, NormsThatAreSpeltOut) {
  Trial t(0);
  const ValueId x = t.whole_numbers({3, 5, 40}, DType::float64, -90, 90),
                gain = t.whole_numbers({5, 40}, DType::float64, -3, 3);
  const Attributes attrs{{"axis", 1}, {"stash_type", static_cast<int64_t>(DType::float64)}};
  t.check({t.op("LayerNormalization", {x, gain, gain}, attrs), t.op("RMSNormalization", {x, gain}, attrs),
           t.op("GlobalLpPool", {x}, {{"p", 1}}), t.op("GlobalLpPool", {t.input({2, 3, 9, 9})})});
}

TEST(FastKernels, LikelihoodLoss) {
  for (int seed = 0; seed < 40; ++seed) {
    Trial t(seed);
    Shape shape = t.several(t.between(2, 4), 1, 6);
    const ValueId scores = t.input(shape),
                  weights = t.maybe() ? t.whole_numbers({shape[1]}, DType::float32, 1, 4) : kNoValue;
    const int64_t classes = shape[1];
    shape.erase(shape.begin() + 1);
    Attributes attrs{{"reduction", t.pick<std::string_view>({"none", "mean", "sum"})}};
    const bool ignores = t.maybe();
    if (ignores) attrs.set({"ignore_index", -1});
    const ValueId targets = t.whole_numbers(shape, DType::int64, ignores ? -1 : 0, classes - 1);
    t.check({t.op("NegativeLogLikelihoodLoss", {scores, targets, weights}, attrs)});
  }
}

TEST(FastKernels, TopK) {
  for (int seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const AxisCase along(t);
    const int64_t length = along.shape[along.axis],
                  k = std::min(length, t.one_of({1, 2, 16, 17, 60, 600, length}));
    const ValueId x =
        along.input(t, t.maybe() ? t.pick(kSummed) : t.pick({DType::float32, DType::float16, DType::int8}));
    t.check(t.builder.op("TopK", {x, t.ints({k})}, {{"axis", along.axis}, {"largest", t.maybe()}}, 2));
  }
}

TEST(FastKernels, SelectionsOfAnySize) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const AxisCase along(t);
    const ValueId x = along.input(t, t.pick(kSummed));
    const int64_t rarity = t.one_of({1, 9, 300});
    const auto flags = [&](const Shape& shape) {
      return t.op("Equal",
                  {t.whole_numbers(shape, DType::int32, 0, rarity), t.builder.add_scalar(0, DType::int32)});
    };
    Ids outputs = t.builder.op("Unique", {x}, {{"sorted", t.maybe()}}, 4);
    outputs.insert(outputs.end(),
                   {t.op("NonZero", {x}), t.op("NonZero", {flags(along.shape)}),
                    t.op("Compress", {x, flags({element_count(along.shape) / 2})}),
                    t.op("Compress", {x, flags({along.shape[along.axis]})}, {{"axis", along.axis}})});
    t.check(outputs);
  }
}

TEST(FastKernels, NonMaxSuppression) {
  for (int seed = 0; seed < 90; ++seed) {
    Trial t(seed);
    const int64_t count = t.one_of({1, 7, 40, 600}), classes = t.one_of({1, 3, 40});
    // Small whole numbers make equal scores, and overlaps that equal the threshold.
    const auto numbers = [&](const Shape& shape) {
      return t.maybe() ? t.input(shape, 3) : t.whole_numbers(shape, DType::float32, -5, 5);
    };
    const auto number = [&](double value) { return t.builder.add_scalar(value, DType::float32); };
    const Ids inputs{numbers({2, count, 4}), numbers({2, classes, count}),
                     t.ints({t.one_of({0, 3, 50, INT64_MAX})}), number(t.pick({0.0, 0.25, 0.5, 1.0})),
                     t.maybe() ? number(t.pick({-1.0, 0.0, 2.0})) : kNoValue};
    EXPECT_EQ(t.check({t.op("NonMaxSuppression", inputs, {{"center_point_box", t.maybe()}})}), "suppression;")
        << seed;
  }
}

}  // namespace
}  // namespace planish
