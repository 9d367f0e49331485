#include "runtime/runner.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "backends/cpu/backend.hpp"
#include "base/convert.hpp"
#include "base/workers.hpp"
#include "runtime/arena.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

Runner runner_for(Graph graph, const RunnerOptions& options = {.threads = 1}) {
  remove_unused(graph);
  cpu::backend().lower(graph, {});
  return {std::make_shared<const Plan>(std::make_shared<const Graph>(std::move(graph)), &cpu::backend()),
          options};
}

std::vector<double> result(const Runner& runner, size_t index = 0) {
  return to_doubles(runner.output(index).tensor());
}

TEST(Arena, NeverOverlapsWhatIsNeededAtOnce) {
  for (int seed = 0; seed < 50; ++seed) {
    testing::Trial t(seed);
    std::vector<LiveRange> ranges(40);
    for (LiveRange& range : ranges) {
      const auto first = static_cast<size_t>(t.between(0, 30));
      range = {static_cast<size_t>(t.between(1, 5000)), first, first + static_cast<size_t>(t.between(0, 6))};
    }
    const size_t total = place_in_arena(ranges);
    for (const LiveRange& a : ranges) {
      EXPECT_LE(a.offset + a.bytes, total);
      for (const LiveRange& b : ranges) {
        const bool meet = &a != &b && a.first <= b.last && b.first <= a.last;
        EXPECT_FALSE(meet && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes) << seed;
      }
    }
  }
}

TEST(Arena, AChainNeedsTwoPlaces) {
  std::vector<LiveRange> chain;
  for (size_t step = 0; step < 100; ++step) chain.push_back({1024, step, step + 1});
  EXPECT_EQ(place_in_arena(chain), 2048U);
}

TEST(Workers, DoEachItemOnceWithNoWorkerInTwoPlaces) {
  for (const size_t threads : {1U, 2U, 7U}) {
    Workers workers(threads);
    for (const int64_t items : {0, 1, 5, 1000}) {
      std::vector<std::atomic<int>> done(static_cast<size_t>(items));
      std::vector<std::atomic<int>> inside(threads);
      workers.for_each(items, [&](int64_t item, size_t worker) {
        done[static_cast<size_t>(item)] += ++inside[worker];
        --inside[worker];
      });
      EXPECT_EQ(std::count(done.begin(), done.end(), 1), items);
    }
  }
}

/// Runs tasks one after another, last first.
class Backwards final : public Executor {
 public:
  size_t concurrency() const override { return 3; }
  void parallel_for(size_t count, Task task, void* argument) override {
    tasks += count;
    while (count-- > 0) task(argument, count);
  }

  size_t tasks = 0;
};

TEST(Runner, RunsOnTheHostsExecutor) {
  constexpr int64_t kCount = 1 << 20;
  Graph graph;
  Builder b(graph);
  graph.outputs = {b.op("Neg", {b.add_input(Fact::tensor(DType::float32, Dims{kCount}))})};
  Backwards executor;
  Runner runner = runner_for(graph, {.executor = &executor});
  runner.set_input(0, tensor_of(std::vector<float>(kCount, 2)));
  runner.run();
  EXPECT_EQ(std::ranges::count(result(runner), -2), kCount);
  EXPECT_EQ(executor.tasks, 3U);
}

TEST(Runner, BindsAgainWhenContentsThatGiveAShapeChange) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.add_input(Fact::tensor(DType::float32, Dims{4}));
  const ValueId end = b.op("Abs", {b.add_input(Fact::tensor(DType::int64, Dims{1}))});
  graph.outputs = {b.op("Neg", {b.op("Slice", {x, b.add_ints({1}), end})})};
  Runner runner = runner_for(graph);
  runner.set_input(0, tensor_of(std::vector<float>{1, 2, 3, 4}));
  for (const int64_t stop : {2, 4, 1, 2}) {
    runner.set_input(1, tensor_of(Ints{-stop}));
    runner.run();
    const std::vector<double> all{-2, -3, -4};
    EXPECT_EQ(result(runner), std::vector<double>(all.begin(), all.begin() + stop - 1));
  }
}

TEST(Runner, BindsAgainWhatDependsOnASizeThoughItsShapeIsTheSame) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.add_input(Fact::tensor(DType::float32, Dims{2}));
  const ValueId growing = b.add_input(Fact::tensor(DType::float32, Dims{Dim::symbol("n")}));
  const ValueId length = b.op("Cast", {b.op("Shape", {growing})}, {{"to", DType::float32}});
  graph.outputs = {b.op("Mul", {b.op("Neg", {x}), length})};
  Runner runner = runner_for(graph);
  runner.set_input(0, tensor_of(std::vector<float>{1, 2}));
  // More lengths than are kept, and then the first ones again.
  for (int64_t turn = 0; turn < 50; ++turn) {
    const int64_t n = 1 + turn % 40;
    runner.set_input(1, Tensor::zeros(DType::float32, {n}));
    runner.run();
    EXPECT_EQ(result(runner), (std::vector<double>{-1.0 * n, -2.0 * n}));
  }
}

TEST(Runner, GivesOutputsThatShareNoMemory) {
  Graph graph;
  Builder b(graph);
  const ValueId x = b.add_input(Fact::tensor(DType::float32, Dims{2}));
  const ValueId y = b.op("Neg", {x});
  graph.outputs = {x, y, y, b.op("Reshape", {y, b.add_ints({1, 2})}),
                   b.op("Reshape", {x, b.add_ints({2, 1})})};
  Runner runner = runner_for(graph);
  std::vector<float> values{1, 2};
  runner.set_input(0, TensorView(values, {2}));
  runner.run();
  std::vector<Value> taken;
  std::vector<const void*> places{values.data()};
  for (size_t i = 0; i < graph.outputs.size(); ++i)
    places.push_back(taken.emplace_back(runner.take_output(i)).tensor().raw());
  std::ranges::sort(places);
  EXPECT_EQ(std::ranges::adjacent_find(places), places.end());
  values[0] = 7;
  runner.run();
  EXPECT_EQ(to_doubles(taken[0].tensor()), (std::vector<double>{1, 2}));
  EXPECT_EQ(to_doubles(taken[1].tensor()), (std::vector<double>{-1, -2}));
  EXPECT_EQ(result(runner, 3), (std::vector<double>{-7, -2}));
}

TEST(Runner, LeavesDenormalsAsTheCallerHadThem) {
  Graph graph;
  Builder b(graph);
  graph.outputs = {b.op("MatMul", {b.add_input(Fact::tensor(DType::float32, Dims{1})),
                                   b.add_constant(tensor_of(std::vector<float>{2}, {1, 1}))})};
  Runner runner = runner_for(graph);
  runner.set_input(0, tensor_of(std::vector<float>{3}));
  runner.run();
  EXPECT_EQ(result(runner), std::vector<double>{6});
  const volatile float tiny = 1e-40F;
  EXPECT_GT(tiny * 2, 0);
}

}  // namespace
}  // namespace planish
