// Gathers, scatters, pads and other movement in every element size, against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

ValueId any_elements(Trial& t, const Shape& shape) {
  return t.whole_numbers(shape, t.pick({DType::uint8, DType::float16, DType::float32, DType::int64}), 0, 250);
}

Shape some_sizes(Trial& t, int64_t rank) {
  Shape shape = t.several(rank, 1, 5);
  for (int i = 0; i < 2; ++i) shape[t.between(0, rank - 1)] = t.one_of({2, 3, 4, 19, 70});
  return shape;
}

ValueId some_indices(Trial& t, const Shape& shape, int64_t length) {
  return t.whole_numbers(shape, t.pick({DType::int32, DType::int64}), -length, length - 1);
}

TEST(FastKernels, GathersAndScatters) {
  for (int seed = 0; seed < 200; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 4), axis = t.between(0, rank - 1), depth = t.between(1, rank);
    const Shape shape = some_sizes(t, rank);
    const std::string_view reduction = t.pick<std::string_view>({"none", "add", "mul", "max", "min"});
    const ValueId x =
        reduction == "none"
            ? any_elements(t, shape)
            : t.whole_numbers(shape, t.pick({DType::float32, DType::float64, DType::int32, DType::int64}), -9,
                              9);
    const auto updates_like = [&](ValueId gathered) {
      return t.whole_numbers(t.shape(gathered), t.builder.dtype(x), 0, 1);
    };
    Shape picked = shape;
    for (int64_t& size : picked) size = t.between(1, size);
    picked[axis] = t.between(1, 40);
    const ValueId places = some_indices(t, picked, shape[axis]),
                  elements = t.op("GatherElements", {x, places}, {{"axis", axis}});
    const int64_t shortest = *std::min_element(shape.begin(), shape.begin() + depth);
    const ValueId tuples = t.whole_numbers({t.between(1, 300), depth}, DType::int64, -shortest, shortest - 1),
                  slices = t.op("GatherND", {x, tuples});
    Ids outputs{elements, slices,
                t.op("Gather", {x, some_indices(t, t.several(t.between(0, 2), 1, 20), shape[axis])},
                     {{"axis", axis}}),
                t.op("ScatterElements", {x, places, updates_like(elements)},
                     {{"axis", axis}, {"reduction", reduction}}),
                t.op("ScatterND", {x, tuples, updates_like(slices)}, {{"reduction", reduction}})};
    if (rank > 1)
      outputs.push_back(t.op("GatherND",
                             {x, t.whole_numbers({shape[0], 7, 1}, DType::int64, 0, shape[1] - 1)},
                             {{"batch_dims", 1}}));
    t.check(outputs);
  }
}

TEST(FastKernels, AScatterOfLongRowsIsSharedAmongThreads) {
  Trial t(0);
  const Ids inputs{t.input({500, 200}), t.whole_numbers({600, 1}, DType::int64, 0, 499), t.input({600, 200})};
  t.check({t.op("ScatterND", inputs), t.op("ScatterND", inputs, {{"reduction", std::string_view("add")}})});
}

TEST(FastKernels, AnIndexOutOfRangeIsRefused) {
  for (const std::string_view name : {"Gather", "GatherElements", "GatherND", "ScatterElements"}) {
    for (const int64_t index : {int64_t{4}, int64_t{-5}, INT64_MIN}) {
      Trial t(0);
      Ids inputs{t.input({4, 3}), t.input(tensor_of(Ints{0, index}, {2, 1}))};
      if (name == "ScatterElements") inputs.push_back(t.input({2, 1}));
      EXPECT_THROW(t.result(t.op(name, inputs)), Error) << name << index;
    }
  }
}

TEST(FastKernels, PadsInEveryMode) {
  for (int seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(1, 3);
    const Shape shape = t.several(rank, 6, 12);
    const ValueId x = any_elements(t, shape),
                  value = t.maybe() ? t.whole_numbers({}, t.builder.dtype(x), 1, 9) : kNoValue;
    t.check({t.op("Pad", {x, t.ints(t.several(2 * rank, -2, rank == 1 ? 50 : 2)), value},
                  {{"mode", t.pick<std::string_view>({"constant", "reflect", "edge", "wrap"})}})});
  }
}

TEST(FastKernels, RearrangementsInEverySize) {
  for (int seed = 0; seed < 150; ++seed) {
    Trial t(seed);
    const int64_t rank = t.between(2, 4), block = t.between(2, 3);
    const ValueId x = any_elements(t, some_sizes(t, rank));
    Ints order = axis_range(0, rank);
    for (int64_t& axis : order) std::swap(axis, order[t.between(0, rank - 1)]);
    const Attributes blocks{{"blocksize", block}, {"mode", std::string_view(t.maybe() ? "DCR" : "CRD")}};
    t.check({t.op("Transpose", {x}, {{"perm", order}}), t.op("Tile", {x, t.ints(t.several(rank, 1, 2))}),
             t.op("Trilu", {x, t.whole_numbers({}, DType::int64, -9, 9)}, {{"upper", t.maybe()}}),
             t.op("Expand", {any_elements(t, {3, 1}), t.ints({t.one_of({33, 100, 5000})})}),
             t.op("DepthToSpace", {any_elements(t, {2, 2 * block * block, 3, t.between(1, 40)})}, blocks),
             t.op("SpaceToDepth", {any_elements(t, {2, 3, 2 * block, t.between(1, 40) * block})}, blocks)});
  }
}

TEST(FastKernels, OperatorsThatFill) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t depth = t.between(1, 50);
    t.check(
        {t.op("OneHot", {some_indices(t, some_sizes(t, 2), depth + 2), t.ints({depth}), any_elements(t, {2})},
              {{"axis", t.between(-1, 1)}}),
         t.op("ConstantOfShape", {t.input(tensor_of(Ints{70, t.between(70, 99)}))},
              {{"value", tensor_of(std::vector<int16_t>{7})}}),
         t.op("MaxUnpool", {t.input({2, 3, 5}), t.whole_numbers({2, 3, 5}, DType::int64, 0, 59)},
              {{"kernel_shape", Ints{2}}, {"strides", Ints{2}}}),
         t.op("Unpack", {t.whole_numbers({3, depth}, DType::uint8, 0, 255), t.ints({2 * depth})},
              {{"bits", 4}})});
  }
}

TEST(FastKernels, TablesOfClassicalModels) {
  Trial t(0);
  const ValueId keys = t.whole_numbers({300}, DType::int64, -20, 20);
  t.check({t.op("ai.onnx.ml::LabelEncoder", {keys},
                {{"keys_int64s", Ints{4, -3, 9, 4}}, {"values_int64s", Ints{1, 2, 3, 4}}}),
           t.op("ai.onnx.ml::OneHotEncoder", {keys}, {{"cats_int64s", Ints{7, 0, -2}}}),
           t.op("ai.onnx.ml::ArrayFeatureExtractor", {t.input({40, 6}), t.ints({5, 0, 2})})});
}

}  // namespace
}  // namespace planish
