// What only C++ has: bound buffers, the host's memory, and work in the background.
#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "base/fail.hpp"
#include "planish/planish.hpp"
#include "support/allocations.hpp"
#include "support/networks.hpp"

namespace planish::testing {
namespace {

Network doubler() {
  return network_of("x = float32[n,2]; x + x");
}

/// `internal` if it throws nothing.
ErrorCode failure_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error.code();
  }
  return ErrorCode::internal;
}

TEST(Context, RunsByNameAndOutlivesItsEngine) {
  Context context = load(build(doubler(), {.dims = {{"n", 1}}}).serialize()).context({.threads = 2});
  const Outputs outputs = context.run({{"x0", TensorView(Floats{1, 2}, {1, 2})}});
  const Outputs again = context.run({{"x0", outputs["y0"]}});
  EXPECT_EQ(floats_of(outputs["y0"].view()), (Floats{2, 4}));
  EXPECT_EQ(floats_of(again[0].view()), (Floats{4, 8}));
  EXPECT_EQ(failure_of([&] { outputs["x0"]; }), ErrorCode::invalid_input);
  EXPECT_EQ(failure_of([&] { context.run(); }), ErrorCode::invalid_input);
}

TEST(Context, KeepsItsBindingsUntilCleared) {
  Context context = build(doubler()).context();
  Floats x{1, 2};
  Floats y(4);
  context.set_input(0, TensorView(x, {1, 2}));
  context.set_output(0, y.data(), y.size() * sizeof(float));
  context.run();
  x[0] = 5;
  context.run();
  EXPECT_EQ(context.output(0).raw(), y.data());
  EXPECT_EQ(y, (Floats{10, 4, 0, 0}));

  context.clear();
  EXPECT_EQ(failure_of([&] { context.run(); }), ErrorCode::invalid_input);
  context.set_input(0, TensorView(x, {1, 2}));
  context.run();
  EXPECT_NE(context.output(0).raw(), y.data());
}

TEST(Context, RefusesMemoryThatItCannotUse) {
  Context context = build(doubler()).context();
  std::array<float, 4> memory{};
  char* const odd = reinterpret_cast<char*>(memory.data()) + 1;
  const Shape shape{1, 2};
  const std::function<void()> mistakes[] = {
      [&] { context.output(0); },
      [&] { context.set_input(1, TensorView(memory.data(), shape)); },
      [&] { context.set_input(0, TensorView()); },
      [&] { context.set_input(0, TensorView(nullptr, DType::float32, shape)); },
      [&] { context.set_input(0, TensorView(odd, DType::float32, shape)); },
      [&] { context.set_input(0, TensorView(memory.data(), DType::float32, shape, Device::cuda)); },
      [&] { context.set_output(0, odd, 8); },
      [&] { context.set_output(1, memory.data(), 8); },
  };
  for (const auto& mistake : mistakes) EXPECT_EQ(failure_of(mistake), ErrorCode::invalid_input);
}

TEST(Context, AllocatesNothingOnceWarm) {
  const Network network = network_of(
      "x = float32[n,8]; h = float32[n,8]; next = Tanh(MatMul(x, weights[8,8]) + h); Relu(next), next");
  for (const BuildOptions& options : {BuildOptions{}, BuildOptions{.dims = {{"n", 2}}}}) {
    Context context = build(network, options).context({.state = {{"x1", "y1"}}});
    const std::array inputs{Floats(16, 0.01F), Floats(16, 0.02F)};
    Floats buffer(16);
    const auto step = [&](size_t turn) {
      context.set_input(0, TensorView(inputs[turn % 2], {2, 8}));
      context.set_output(0, turn % 3 == 0 ? buffer.data() : nullptr, sizeof(float) * buffer.size());
      context.run_with({.timeout = 60});
      return context.output(0).values<float>()[0];
    };
    for (size_t turn = 0; turn < 6; ++turn) step(turn);
    const size_t before = allocation_count();
    for (size_t turn = 0; turn < 12; ++turn) EXPECT_GT(step(turn), 0);
    EXPECT_EQ(allocation_count(), before);
  }
}

TEST(Context, SelectsWithoutAllocatingOnceWarm) {
  const Network network = network_of(
      "boxes = float32[1,3,4]; scores = float32[1,1,3]; most = int64[1]; "
      "NonMaxSuppression(boxes, scores, most) + most, NonZero(scores), Unique(scores), "
      "Compress(boxes, Cast(most, to=9))");
  Context context = build(network).context();
  const Floats boxes{0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5}, scores{0.5F, 0, 0.5F};
  const auto step = [&](int64_t most) {
    context.set_input(0, TensorView(boxes, {1, 3, 4}));
    context.set_input(1, TensorView(scores, {1, 1, 3}));
    context.set_input(2, TensorView(std::span(&most, 1), {1}));
    context.run();
    return context.output(0).shape()[0];
  };
  for (int64_t turn = 0; turn < 6; ++turn) step(1 + turn % 2);
  const size_t before = allocation_count();
  for (int64_t turn = 0; turn < 6; ++turn) EXPECT_EQ(step(1 + turn % 2), 1 + turn % 2);
  EXPECT_EQ(allocation_count(), before);
}

TEST(Context, TakesItsMemoryFromTheHost) {
  struct Counting : Allocator {
    void* allocate(size_t bytes, size_t alignment) override {
      if (exhausted) return nullptr;
      held += bytes;
      return testing::allocate_aligned(bytes, alignment);
    }
    void deallocate(void* memory, size_t bytes) override {
      held -= bytes;
      testing::free_aligned(memory);
    }
    size_t held = 0;
    bool exhausted = true;
  } allocator;
  {
    Context context = build(doubler()).context({.allocator = &allocator});
    const Tensor x = Tensor::zeros(DType::float32, {1000, 2});
    EXPECT_EQ(failure_of([&] { context.run({{"x0", x}}); }), ErrorCode::out_of_memory);
    allocator.exhausted = false;
    const Outputs outputs = context.run({{"x0", x}});
    EXPECT_GE(allocator.held, x.byte_size());
  }
  EXPECT_EQ(allocator.held, 0);
}

TEST(PendingEngine, BuildsAndLoads) {
  const PendingEngine building = build_async(doubler());
  const PendingEngine loading = load_async(building.get().serialize());
  EXPECT_EQ(loading.get().inputs(), building.get().inputs());
  for (const PendingEngine* pending : {&building, &loading}) {
    EXPECT_TRUE(pending->wait_for(0));
    EXPECT_EQ(pending->progress().fraction, 1);
  }
  EXPECT_EQ(failure_of([] { build_async("no such file").get(); }), ErrorCode::file_not_found);
}

TEST(PendingEngine, CanBeCancelled) {
  std::atomic<bool> started = false;
  std::atomic<bool> released = false;
  const auto stall = [&](const Progress& /*progress*/) {
    started = true;
    while (!released) std::this_thread::yield();
  };
  PendingEngine pending = build_async(doubler(), {.progress = stall});
  while (!started) std::this_thread::yield();
  EXPECT_FALSE(pending.wait_for(0));
  pending.cancel();
  released = true;
  EXPECT_EQ(failure_of([&] { pending.get(); }), ErrorCode::cancelled);
  EXPECT_LT(pending.progress().fraction, 1);
}

}  // namespace
}  // namespace planish::testing
