#include "runtime/state/kv_cache.hpp"

#include <gtest/gtest.h>

#include "backends/cpu/backend.hpp"
#include "ops/builder.hpp"
#include "runtime/runner.hpp"

namespace planish {
namespace {

TEST(KvCache, MovesOnlyWhenItsRoomIsUsedUp) {
  auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  const ValueId token = builder.add_input(Fact::tensor(DType::float32, Dims{1, 2, 1, 4}));
  const auto extended = [&] {
    const ValueId past = builder.add_input(Fact::tensor(DType::float32, Dims{1, 2, Dim::symbol("past"), 4}));
    return builder.op("Concat", {past, token}, {{"axis", 2}});
  };
  const ValueId keys = extended(), values = extended();
  const ValueId scores =
      builder.op("MatMul", {token, builder.op("Transpose", {keys}, {{"perm", Ints{0, 1, 3, 2}}})});
  graph->outputs = {builder.op("MatMul", {builder.op("Softmax", {scores}), values}), keys, values};
  cpu::backend().lower(*graph, {});

  Runner runner(std::make_shared<const Plan>(graph, &cpu::backend()),
                {.threads = 1, .carried = {{1, 1}, {2, 2}}});
  ASSERT_EQ(runner.cache_type(1), DType::float32);
  ASSERT_EQ(runner.cache_type(2), DType::float32);
  runner.set_input(0, Tensor::zeros(DType::float32, {1, 2, 1, 4}));
  const Tensor empty = Tensor::zeros(DType::float32, {1, 2, 0, 4});
  std::array caches{KvCache(empty, DType::float32, runner.workspace()),
                    KvCache(empty, DType::float32, runner.workspace())};
  Ints lengths_after_moves;
  for (int64_t length = 1; length <= 700; ++length) {
    const void* const before = caches[0].paged().raw();
    for (const size_t i : {0, 1}) runner.set_cache(1 + i, caches[i]);
    runner.run();
    for (KvCache& cache : caches) cache.resize(length);
    ASSERT_EQ(runner.output(1).tensor().raw(), caches[0].paged().raw());
    if (caches[0].paged().raw() != before) lengths_after_moves.push_back(length);
  }
  EXPECT_EQ(lengths_after_moves, (Ints{1, 65, 129, 193, 257, 321, 449, 577}));
}

}  // namespace
}  // namespace planish
