// Products in which each row chooses its weights, against the reference kernels.
#include <gtest/gtest.h>

#include "base/convert.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

Tensor whole_numbers(Trial& t, const Shape& shape, int64_t least, int64_t most, DType dtype) {
  Tensor tensor(DType::int64, shape);
  for (int64_t& value : tensor.values<int64_t>()) value = t.between(least, most);
  return converted(tensor, dtype);
}

/// Sometimes all choose the last group, which then has more rows than one tile.
ValueId group_choices(Trial& t, int64_t rows, int64_t groups) {
  const int64_t first = t.between(0, 3) == 0 ? groups - 1 : 0;
  return t.input(whole_numbers(t, {rows, t.between(1, 3)}, first, groups - 1, DType::int64));
}

TEST(FastKernels, GroupedDense) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const int64_t groups = t.one_of({1, 3, 8}), m = t.one_of({1, 2, 7, 110}), n = t.between(1, 150);
    const int64_t k = t.one_of({1, 7, 65, m > 7 ? 33 : 600});
    const bool is_by_column = t.maybe();
    const ValueId weights = t.weights(is_by_column ? Shape{groups, n, k} : Shape{groups, k, n});
    const ValueId y = t.op("GroupedMatMul",
                           {t.input({m, k}), weights, group_choices(t, m, groups),
                            t.maybe() ? t.weights({groups, n}) : kNoValue},
                           {{"transB", is_by_column}});
    EXPECT_NE(t.check({y}).find("grouped gemm;"), std::string::npos);
  }
}

TEST(FastKernels, GroupedDenseOfHalves) {
  for (int seed = 0; seed < 12; ++seed) {
    Trial t(seed);
    t.precision = Precision::fp16;
    const int64_t m = t.one_of({1, 3, 40}), k = t.one_of({7, 300});
    const ValueId weights =
        t.builder.add_constant(whole_numbers(t, {4, k, t.between(1, 70)}, -9, 9, DType::float32));
    const ValueId y = t.op("GroupedMatMul", {t.input({m, k}, 0.1F), weights, group_choices(t, m, 4)});
    EXPECT_EQ(t.check({y}), "grouped gemm of float16;");
  }
}

TEST(FastKernels, GroupedDenseOfBlocks) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const int64_t groups = t.one_of({1, 3, 8}), m = t.one_of({1, 2, 7, 110}), n = t.between(1, 90);
    const int64_t k = t.one_of({7, 32, 130, m > 7 ? 64 : 600}), bits = t.one_of({2, 4, 4, 8});
    const int64_t block = t.one_of({8, 20, 32, 1000}), blocks = ceil_div(k, block);
    const auto bytes = [&](int64_t length, int64_t most) {
      return t.builder.add_constant(whole_numbers(t, {groups, n, length}, 0, most, DType::uint8));
    };
    // Rounding to eight bits leaves zero and plus or minus a power of two times 127 as they are.
    const bool may_round = seed % 4 == 0;
    Tensor exact = whole_numbers(t, {m, k}, -1, 1, DType::float32);
    for (float& value : exact.values<float>()) value *= 127 * 0x1p-7F;
    const ValueId y = t.op(
        kGroupedBlockMatMul,
        {may_round ? t.input(exact) : t.input({m, k}), bytes(ceil_div(k * bits, 8), 255),
         group_choices(t, m, groups), t.weights({groups, n, blocks}, 0.2F / static_cast<float>(1 << bits)),
         t.maybe() ? bytes(blocks, (1 << bits) - 1) : kNoValue},
        {{"bits", bits}, {"block_size", block}, {"K", k}, {"may_round", may_round}});
    EXPECT_EQ(t.check({y}), text("grouped {}gemm of int{};", may_round ? "int8 " : "", bits == 8 ? 8 : 4));
  }
}

}  // namespace
}  // namespace planish
