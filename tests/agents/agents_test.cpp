// What only C++ has: views, no allocation, the host's executor and futures. The threaded tests are also for
// ThreadSanitizer.
#include <gtest/gtest.h>

#include <thread>
#include <utility>

#include "planish/agents_async.hpp"
#include "planish/agents_scheduler.hpp"
#include "support/allocations.hpp"
#include "support/networks.hpp"

namespace planish::testing::inferers {
namespace {

using namespace agents;

/// y0 is twice the sum of every x0 so far, plus noise.
Inferer accumulator(const Noise& noise = {.constant = 0}) {
  const Network network =
      network_of("x = float32[n,2]; h = float32[n,2]; e = float32[n,2]; s = x + h; s + s + e, s");
  return builder(build(network)).build_dynamic().with_state({{"x1", "y1"}}).with_epsilon("x2", noise);
}

class ThreadPerTask final : public Executor {
 public:
  size_t concurrency() const override { return 3; }
  void parallel_for(size_t count, Task task, void* argument) override {
    std::vector<std::thread> threads;
    for (size_t i = 0; i < count; ++i) threads.emplace_back(task, argument, i);
    for (std::thread& thread : threads) thread.join();
    tasks += count;
  }

  size_t tasks = 0;
};

TEST(Agents, ResultsAreViewsThatOutlastPushes) {
  Inferer inferer = accumulator();
  for (AgentId agent = 0; agent < 100; ++agent) inferer.begin_agent(agent);
  Batcher batcher(inferer);
  batcher.push(9, {{"x0", Floats{1, 2}}});
  batcher.push(4, {{"x0", TensorView(Floats{3, 4}, {2})}});
  const Results results = batcher.execute();
  for (AgentId agent = 0; agent < 100; ++agent) batcher.push(agent, {{"x0", Floats{0, 0}}});
  EXPECT_EQ(results.agents()[1], 4U);
  EXPECT_EQ(floats_of(results["y0"]), (Floats{2, 4, 6, 8}));
  EXPECT_EQ(floats_of(results.row(1, 0)), (Floats{6, 8}));
  EXPECT_THROW(results.row(2, 0), Error);
  EXPECT_THROW(results[1], Error);
  EXPECT_EQ(floats_of(inferer.infer({{9, {{"x0", Floats{1, 1}}}}}).at(9)["y0"].view()), (Floats{4, 6}));
}

TEST(Agents, FramesAllocateNothingAtAnySize) {
  constexpr size_t kAgents = 300;
  Inferer inferer = accumulator({.seed = 1});
  for (AgentId agent = 0; agent < kAgents; ++agent) inferer.begin_agent(agent);
  Batcher batcher(inferer, kAgents);
  Scheduler scheduler;
  const BrainId brain = scheduler.add(inferer, kAgents);
  const Floats x{1, 2};
  const auto frame = [&](size_t size) {
    for (AgentId agent = 0; agent < size; ++agent) {
      batcher.push(agent, {{"x0", x}});
      scheduler.push(brain, agent, {{"x0", x}});
    }
    return batcher.execute()[0].size() + scheduler.run_for(0).size();
  };
  frame(1);
  const size_t before = allocation_count();
  size_t total = 0;
  for (size_t size = 1; size <= kAgents; ++size) total += frame(size);
  EXPECT_EQ(allocation_count(), before);
  EXPECT_EQ(total, kAgents * (kAgents + 2));
}

TEST(AgentThreads, ModelsAreSpreadOverOursOrTheHosts) {
  ThreadPerTask host;
  for (Executor* executor : std::initializer_list<Executor*>{nullptr, &host}) {
    Scheduler scheduler({.threads = 3, .executor = executor});
    std::vector<BrainId> brains(5);
    for (BrainId& brain : brains) {
      brain = scheduler.add(accumulator());
      for (AgentId agent = 0; agent < 200; ++agent) scheduler.inferer(brain).begin_agent(agent);
    }
    for (int step = 1; step <= 20; ++step) {
      for (const BrainId brain : brains) {
        const Floats x(2, static_cast<float>(brain));
        for (AgentId agent = 0; agent < 200; ++agent) scheduler.push(brain, agent, {{"x0", x}});
      }
      const std::span<const Outcome> outcomes = scheduler.run();
      ASSERT_EQ(outcomes.size(), brains.size());
      for (const auto& [brain, results, error] : outcomes) {
        EXPECT_EQ(floats_of(results[0]), Floats(400, static_cast<float>(2 * brain * step)));
      }
    }
  }
  EXPECT_EQ(host.tasks, 60U);
}

TEST(AgentThreads, RunsAreSubmittedFromManyThreadsAndDrained) {
  AsyncRunner runner(build(network_of("x = float32[n]; x + x")), {.contexts = 3, .capacity = 2});
  std::vector<std::future<Outputs>> futures(300);
  std::vector<std::thread> threads;
  for (size_t first = 0; first < 3; ++first) {
    threads.emplace_back([&, first] {
      for (size_t i = first; i < futures.size(); i += 3) {
        futures[i] = runner.submit({{"x0", TensorView(Floats(4, static_cast<float>(i)), {4})}});
        if (i % 2 == 1) continue;
        EXPECT_EQ(std::exchange(futures[i], {}).get()[0].data<float>()[3], 2 * i);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  std::future<Outputs> failing = runner.submit({});
  runner.shutdown();
  for (size_t i = 1; i < futures.size(); i += 2) EXPECT_EQ(futures[i].get()[0].data<float>()[0], 2 * i);
  EXPECT_THROW(failing.get(), Error);
  EXPECT_THROW(runner.try_submit({}), Error);
}

TEST(AgentThreads, AFullQueueTurnsRunsAway) {
  /// Holds up the first run that wants memory.
  struct Gate final : Allocator {
    void* allocate(size_t bytes, size_t alignment) override {
      if (!has_held.test_and_set()) {
        reached.set_value();
        opened.get_future().wait();
      }
      return testing::allocate_aligned(bytes, alignment);
    }
    void deallocate(void* memory, size_t /*bytes*/) override { testing::free_aligned(memory); }

    std::atomic_flag has_held;
    std::promise<void> reached, opened;
  } gate;
  AsyncRunner runner(build(network_of("x = float32[n]; x + x")),
                     {.contexts = 1, .capacity = 1, .context = {.threads = 1, .allocator = &gate}});
  const std::vector<Input> inputs{{"x0", Tensor::zeros(DType::float32, {4})}};
  runner.submit(inputs);
  gate.reached.get_future().wait();
  EXPECT_TRUE(runner.try_submit(inputs).has_value());
  EXPECT_FALSE(runner.try_submit(inputs).has_value());
  gate.opened.set_value();
}

}  // namespace
}  // namespace planish::testing::inferers
