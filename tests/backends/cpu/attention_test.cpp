#include <gtest/gtest.h>

#include "ops/transformer/attend.hpp"
#include "ops/transformer/cache.hpp"
#include "ops/transformer/rotate.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

std::string method_for(int64_t queries, bool has_ranges = false) {
  return queries <= 4 ? "attention, decoding;" : has_ranges ? "attention, by tiles;" : "attention;";
}

TEST(FastKernels, Attention) {
  for (int seed = 0; seed < 120; ++seed) {
    Trial t(seed);
    const int64_t batch = t.between(1, 2), heads = t.between(1, 3), depth = t.one_of({1, 8, 20, 64}),
                  width = t.one_of({1, 16, 37});
    const int64_t queries = t.one_of({1, 2, 5, 50}), keys = t.one_of({1, 7, 33, 140});
    const auto split = [&](int64_t tokens, int64_t size, const Ints& perm) {
      return t.op("Transpose", {t.input({batch, tokens, heads, size})}, {{"perm", perm}});
    };
    const ValueId k = t.maybe() ? split(keys, depth, {0, 2, 3, 1}) : t.input({1, heads, depth, keys});
    ValueId scores = t.op("MatMul", {split(queries, depth, {0, 2, 1, 3}), k});
    if (t.maybe()) scores = t.op("Mul", {scores, t.builder.add_scalar(0.25, DType::float32)});
    const std::vector<Shape> masks{{keys}, {queries, 1}, {2, 1, queries, keys}, {batch, heads, 1, keys}};
    if (t.maybe()) scores = t.op("Add", {scores, t.input(masks[t.between(0, 3)])});
    ValueId weights = t.op("Softmax", {scores});
    if (t.maybe())
      weights = t.op("Where", {t.op("IsNaN", {weights}), t.builder.add_scalar(0, DType::float32), weights});
    const ValueId v =
        t.op("Transpose", {t.weights({batch, keys, heads, width})}, {{"perm", Ints{0, 2, 1, 3}}});
    const ValueId y =
        t.op("MatMul", {weights, t.has_special_values() ? v : split(keys, width, {0, 2, 1, 3})});
    EXPECT_EQ(t.check({t.maybe() ? y : t.op("Transpose", {y}, {{"perm", Ints{0, 2, 1, 3}}})}),
              method_for(queries))
        << seed;
  }
}

TEST(FastKernels, AttentionWithRepeatedHeads) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(3 * seed);
    const int64_t batch = t.between(1, 2), heads = t.between(1, 3), group = t.between(2, 4);
    const int64_t tokens = t.one_of({1, 2, 9}), past = t.one_of({1, 70}), size = t.between(2, 40);
    Ids outputs;
    const auto repeated_cache = [&] {
      outputs.push_back(t.op("Concat",
                             {t.input({batch, heads, past, size}), t.input({batch, heads, tokens, size})},
                             {{"axis", 2}}));
      const ValueId copies = t.op("Expand", {t.op("Unsqueeze", {outputs.back(), t.builder.add_ints({2})}),
                                             t.builder.add_ints({group, 1, 1})});
      return t.op("Reshape", {copies, t.builder.add_ints({batch, heads * group, past + tokens, size})});
    };
    const ValueId keys = t.op("Transpose", {repeated_cache()}, {{"perm", Ints{0, 1, 3, 2}}});
    ValueId scores = t.op("MatMul", {t.input({batch, heads * group, tokens, size}), keys});
    // Heads that share their keys still have masks of their own.
    const Shape mask{t.one_of({1, batch}), t.one_of({1, heads * group}), t.one_of({1, tokens}),
                     past + tokens};
    if (seed % 4 != 0) scores = t.op("Add", {scores, t.input(mask)});
    const ValueId result = t.op("MatMul", {t.op("Softmax", {scores}), repeated_cache()});
    outputs.push_back(result);
    EXPECT_EQ(t.check(outputs), "cache copy;cache copy;" + method_for(tokens)) << seed;
  }
}

TEST(FastKernels, AttentionReadsQueriesKeysAndValuesFromOneTensor) {
  for (int seed = 0; seed < 18; ++seed) {
    Trial t(seed);
    const int64_t tokens = t.one_of({2, 9, 50}), heads = t.between(2, 3), size = t.one_of({4, 24});
    const ValueId packed = t.input({2, tokens, 3 * heads * size});
    const auto turned = [&](ValueId x, const Ints& order) {
      return t.op("Transpose", {x}, {{"perm", order}});
    };
    const ValueId stack = turned(t.op("Reshape", {packed, t.ints({0, 0, 3, heads, size})}), {2, 0, 3, 1, 4});
    const int64_t spelling = seed / 3 % 3;
    Ids parts = t.builder.op("Split", {spelling == 0 ? packed : stack},
                             {{"axis", spelling == 0 ? 2 : 0}, {"num_outputs", 3}}, 3);
    for (size_t i = 0; i < parts.size(); ++i) {
      parts[i] = spelling == 0
                     ? turned(t.op("Reshape", {parts[i], t.ints({0, 0, heads, size})}), {0, 2, 1, 3})
                 : spelling == 1
                     ? t.op("Squeeze", {parts[i], t.ints({0})})
                     : t.op("Gather", {stack, t.builder.add_scalar(static_cast<double>(i), DType::int64)});
    }
    const ValueId keys = spelling == 0 ? turned(t.builder.producer(parts[1])->inputs[0], {0, 2, 3, 1})
                                       : turned(parts[1], {0, 1, 3, 2});
    const ValueId y = t.op("MatMul", {t.op("Softmax", {t.op("MatMul", {parts[0], keys})}), parts[2]});
    EXPECT_EQ(t.check({y}), method_for(tokens)) << seed;
  }
}

TEST(FastKernels, AttentionThatExtendsItsCache) {
  for (int seed = 0; seed < 45; ++seed) {
    Trial t(seed);
    const int64_t heads = t.between(1, 4), shared = t.maybe() ? heads : 1, past = t.one_of({0, 1, 90}),
                  tokens = t.one_of({1, 1, 20});
    const auto extended = [&] {
      return t.op("Concat",
                  {t.input({2, shared, past, 24}), t.op("Tanh", {t.input({2, shared, tokens, 24})})},
                  {{"axis", -2}});
    };
    const ValueId k = extended(), v = extended();
    const ValueId scores = t.op(
        "MatMul", {t.input({2, heads, tokens, 24}), t.op("Transpose", {k}, {{"perm", Ints{0, 1, 3, 2}}})});
    EXPECT_EQ(t.check({t.op("MatMul", {t.op("Softmax", {scores}), v}), k, v}),
              "elementwise;cache copy;elementwise;cache copy;" + method_for(tokens))
        << seed;
  }
}

TEST(FastKernels, AttentionToRangesOfKeys) {
  for (int seed = 0; seed < 240; ++seed) {
    Trial t(seed);
    const int64_t batch = t.between(1, 2), key_heads = t.between(1, 2),
                  heads = key_heads * t.one_of({1, 2, 3, 7});
    const int64_t queries = t.one_of({1, 3, 5, 13, 50}), keys = t.one_of({0, 1, 7, 64, 150, 600});
    const int64_t depth = t.one_of({1, 8, 20, 64}), width = t.one_of({1, 16, 37, 104});
    const auto perhaps = [&](ValueId id) { return t.maybe() ? id : kNoValue; };
    const auto bounds = [&](int64_t low, int64_t high) {
      const Shape shape{t.one_of({1, batch}), t.one_of({1, 1, heads}), t.one_of({1, queries, queries}), 1};
      return t.whole_numbers(shape, DType::int64, low, high);
    };
    const ValueId bias = t.weights(
        {t.one_of({1, batch}), t.one_of({1, heads}), t.one_of({1, queries}), t.one_of({1, keys, keys})});
    const ValueId y =
        t.op(kAttend,
             {t.weights({batch, heads, queries, depth}), t.input({batch, key_heads, keys, depth}),
              t.input({batch, key_heads, keys, width}), perhaps(bias), perhaps(bounds(-3, keys / 2)),
              bounds(keys / 3, keys + 3), perhaps(t.weights({1, heads, 1, 1}))},
             {{"softcap", t.maybe() ? 0.0F : 2.0F}, {"zeroes_blind_rows", t.maybe()}});
    EXPECT_EQ(t.check({y}), method_for(queries, true)) << seed;
    // The formula multiplies what a query does not see by zero, which keeps a NaN.
    if (!t.has_special_values() && keys > 0) t.check({y}, {"cpu-attention"});
  }
}

TEST(FastKernels, Rotate) {
  for (int seed = 0; seed < 60; ++seed) {
    Trial t(seed);
    const bool per_feature = seed % 4 == 0;
    const int64_t pairs = t.one_of({1, 4, 19, 32}), size = 2 * pairs + (per_feature ? 0 : t.one_of({0, 3}));
    const Shape angles{t.between(1, 2), t.one_of({1, 3}), t.one_of({1, 5}), per_feature ? size : pairs};
    const ValueId y =
        t.op(kRotate, {t.input({t.between(1, 2), 3, 5, size}), t.weights(angles), t.weights(angles)},
             {{"per_feature", per_feature}, {"interleaved", !per_feature && t.maybe()}});
    EXPECT_EQ(t.check({y}), "rotary;") << seed;
  }
}

TEST(FastKernels, AppendToCache) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t past = t.one_of({0, 5, 70}), fresh = t.between(1, 9), size = t.one_of({1, 24});
    const auto term = [&](ValueId id) { return Term(t.builder, id); };
    const Term cache =
        appended(term(t.input({2, 3, past, size})), term(t.whole_numbers({2}, DType::int64, 0, past)),
                 term(t.input({2, fresh, 3, size})).transpose({0, 2, 1, 3}), term(t.ints({past + fresh})));
    EXPECT_EQ(t.check({cache.id()}), "cache copy;") << seed;
  }
}

}  // namespace
}  // namespace planish
