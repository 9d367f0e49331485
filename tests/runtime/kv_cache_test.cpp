#include "runtime/state/kv_cache.hpp"

#include <gtest/gtest.h>

#include "backends/cpu/backend.hpp"
#include "ops/builder.hpp"
#include "runtime/runner.hpp"

namespace planish {
namespace {

TEST(PreallocatedCache, MovesOnlyWhenItsRoomIsUsedUp) {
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
  ASSERT_TRUE(runner.is_preallocated(1) && runner.is_preallocated(2));
  runner.set_input(0, Tensor::zeros(DType::float32, {1, 2, 1, 4}));
  std::array<Tensor, 2> cache{Tensor::zeros(DType::float32, {1, 2, 0, 4}),
                              Tensor::zeros(DType::float32, {1, 2, 0, 4})};
  Ints lengths_after_moves;
  for (int i = 0; i < 100; ++i) {
    runner.set_input(1, cache[0]);
    runner.set_input(2, cache[1]);
    runner.run();
    if (runner.output(1).tensor().raw() != cache[0].raw()) lengths_after_moves.push_back(i + 1);
    cache = {runner.output(1).tensor(), runner.output(2).tensor()};
  }
  EXPECT_EQ(lengths_after_moves, (Ints{1, 33, 65, 97}));
}

}  // namespace
}  // namespace planish
