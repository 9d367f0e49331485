// What stays on the device: state, and values that cross from one segment to the next.
#include "backends/cuda/emulated_engine.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

constexpr std::string_view kDecoderStep =
    "x = float32[1,2,1,8]; k = Concat(float32[1,2,p,8], x, axis=2); v = Concat(float32[1,2,p,8], Tanh(x), "
    "axis=2); "
    "positions = Cast(Range(Squeeze({0}), Gather(Shape(k), 2), Squeeze({1})), to=1) * 0.01; "
    "MatMul(Softmax(MatMul(x, Transpose(k, perm={0,1,3,2})) + positions), v), k, v";
const ContextOptions kCarriesCache{.state = {{"x1", "y1"}, {"x2", "y2"}}};

void expect_near(const Value& actual, const Value& expected) {
  EXPECT_EQ(compare_values(actual, expected, 1e-5).mismatch, "");
}

TEST_F(CudaEngine, ATokenCostsOneWaitAndNoAllocation) {
  Context ours = engine_of(kDecoderStep).context(kCarriesCache),
          cpu = build(network_of(kDecoderStep)).context(kCarriesCache);
  for (size_t token = 0; token < 50; ++token) {
    const Floats values(16, std::sin(static_cast<float>(token)));
    const std::vector<Input> inputs{{"x0", TensorView(values, {1, 2, 1, 8})}};
    if (token == 10) counts = {};
    expect_near(ours.run(inputs).value(0), cpu.run(inputs).value(0));
  }
  // Each has its input and its positions sent, and its answer fetched. Only the arena is outgrown, now and
  // then.
  EXPECT_EQ(counts.copies_to_device, 2 * 40);
  EXPECT_EQ(counts.copies_to_cpu, 40);
  EXPECT_LT(counts.allocations, 8);
  EXPECT_EQ(counts.waits, 40 + counts.allocations);
  for (const size_t i : {0, 1}) expect_near(ours.get_state().value(i), cpu.get_state().value(i));
}

TEST_F(CudaEngine, StateOnTheDeviceCanBeReadSetAndReset) {
  Context context =
      engine_of("x = float32[4]; s = float32[4] + x; s * 2, s").context({.state = {{"x1", "y1"}}});
  const Floats ones(4, 1), tens(4, 10);
  const auto step = [&] { return floats_of(context.run({{"x0", TensorView(ones, four)}})[0].view()); };
  EXPECT_EQ(step(), Floats(4, 2));
  counts = {};
  EXPECT_EQ(step(), Floats(4, 4));
  EXPECT_EQ(counts.copies_to_device + counts.copies_to_cpu, 2);
  EXPECT_EQ(floats_of(context.output(1)), Floats(4, 2));
  EXPECT_EQ(floats_of(context.get_state()[0].view()), Floats(4, 2));
  context.set_state({{"x1", TensorView(tens, four)}});
  EXPECT_EQ(step(), Floats(4, 22));
  EXPECT_EQ(step(), Floats(4, 24));
  context.reset_state();
  EXPECT_EQ(step(), Floats(4, 2));
}

TEST_F(CudaEngine, StateDoesNotBorrowTheCallersMemory) {
  Context context = engine_of("x = float32[4]; x + float32[4], x").context({.state = {{"x1", "y1"}}});
  float* const input = on_device(Floats(4));
  context.set_input(0, TensorView(input, DType::float32, four, Device::cuda));
  for (const float value : {1.0F, 2.0F, 3.0F}) {
    overwrite(input, Floats(4, value));
    context.run();
    EXPECT_EQ(floats_of(context.output(0)), Floats(4, 2 * value - 1));
  }
}

TEST_F(CudaEngine, StateSurvivesAFallbackToTheCpu) {
  Context context = engine_of("x = float32[n,4]; s = float32[4] + ReduceSum(x, {0}, keepdims=0); s * 2, s",
                              {.backend = {"cuda", "cpu"}})
                        .context({.state = {{"x1", "y1"}}});
  const Floats ones(4000, 1);
  context.run({{"x0", TensorView(ones.data(), {1, 4})}});
  settings.largest_allocation = 0;
  EXPECT_EQ(floats_of(context.run({{"x0", TensorView(ones, {1000, 4})}})[0].view()), Floats(4, 2002));
  EXPECT_EQ(context.engine().backend(), "cpu");
}

TEST_F(CudaEngine, OnlyWhatDecidesAShapeIsFetched) {
  constexpr std::string_view kFormula =
      "y = Tanh(float32[n,2000]); Gather(y, Reshape(NonZero(Relu(ReduceSum(y, {1}, keepdims=0))), {-1}))";
  Context context = engine_of(kFormula).context();
  const std::vector<Input> inputs{{"x0", random_inputs(parse_formula(kFormula), 6)[0]}};
  context.run(inputs);
  counts = {};
  expect_near(context.run(inputs).value(0), build(network_of(kFormula)).run(inputs).value(0));
  // The input and the indices; the sums and the result.
  EXPECT_EQ(counts.copies_to_device, 2);
  EXPECT_EQ(counts.copies_to_cpu, 2);
  EXPECT_EQ(counts.allocations, 0);
}

TEST_F(CudaEngine, ASizeThatTheDeviceComputesIsReadAgainInEachRun) {
  Context context = engine_of("Tile(Exp(float32[4]), Cast(ReduceSum(float32[4]), to=7))").context();
  float* const terms = on_device(Floats(4));
  context.set_input(0, TensorView(on_device(Floats(4)), DType::float32, four, Device::cuda));
  context.set_input(1, TensorView(terms, DType::float32, four, Device::cuda));
  for (const size_t term : {1, 2, 1}) {
    overwrite(terms, Floats(4, static_cast<float>(term)));
    context.run();
    EXPECT_EQ(floats_of(context.output(0)), Floats(16 * term, 1));
  }
}

}  // namespace
}  // namespace planish::testing
