// Engines and contexts on the emulator: what is copied, waited for, recorded and refused.
#include "backends/cuda/emulated_engine.hpp"
#include "compiler/engine_impl.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

/// The operators of a lowered graph, each with the type that it gives.
std::string typed_steps(std::string_view formula, BuildOptions options) {
  options.backend = {"cuda"};
  options.disable = {"cuda-self-check"};
  const Engine engine = build(network_of(formula), options);
  const Graph& graph = *engine.impl().compiled.graph;
  std::string steps;
  for (const Node& node : graph.nodes) steps += text("{}:{} ", node.op, graph.fact(node.output()).dtype);
  return steps;
}

TEST_F(CudaEngine, ReplaysARepeatedBindingWithoutWaiting) {
  Context context = engine_of("Softmax(Relu(float32[n])) * 4").context({.stream = stream});
  std::vector<float*> results;
  for (int run = 0; run < 5; ++run) {
    // New addresses each time, and inputs from either side.
    const Floats values(4, static_cast<float>(run));
    context.set_input(0, run % 2 == 0 ? TensorView(values, four)
                                      : TensorView(on_device(values), DType::float32, four, Device::cuda));
    context.set_output(0, results.emplace_back(on_device(Floats(4))), 4 * sizeof(float), Device::cuda);
    if (run == 3) counts = {};
    context.run();
  }
  EXPECT_EQ(counts.replays, 2);
  EXPECT_EQ(counts.launches, 0);
  EXPECT_EQ(counts.waits, 0);
  EXPECT_EQ(context.output(0).device(), Device::cuda);
  EXPECT_EQ(context.output(0).raw(), results.back());
  EXPECT_EQ(code_of([&] { context.take_output(0); }), ErrorCode::invalid_input);
  EXPECT_EQ(floats_at(results.back(), 4), Floats(4, 0));
  cudaStreamSynchronize(stream);
  for (const float* result : results) EXPECT_EQ(floats_at(result, 4), Floats(4, 1));
}

TEST_F(CudaEngine, LaunchesStepByStepWhileCapturesAreSpoilt) {
  Context context = engine_of("Softmax(Relu(float32[n])) * 4").context();
  counts = {};
  for (int64_t run = 0; run < 4; ++run) {
    settings.spoils_captures = run < 3;
    Floats values(4), expected(4);
    values[run] = 1000;
    expected[run] = 4;
    EXPECT_EQ(floats_of(context.run({{"x0", TensorView(values, four)}})[0].view()), expected);
  }
  EXPECT_EQ(counts.replays, 1);
}

TEST_F(CudaEngine, TakesInputsAndOutputsOnEitherSide) {
  // An input itself, a result twice, a view, a CPU step's result, and what follows a size that depends on
  // data.
  const Network network = network_of(
      "x = float32[n]; y = Relu(x); x, y, y, Reshape(x, {2,2}), CumSum(x, {0}), Gather(y, NonZero(x)), "
      "Cast(NonZero(y), to=1)");
  const Engine reference = build(network, {.optimize = false});
  Context context = build(network, {.backend = {"cuda"}}).context();
  for (unsigned sides = 0; sides < 256; sides += 5) {
    const Floats values{static_cast<float>(sides), -2, 0, 4};
    const Outputs expected = reference.run({{network.inputs()[0].name, TensorView(values, four)}});
    context.set_input(0, (sides & 128) != 0
                             ? TensorView(on_device(values), DType::float32, four, Device::cuda)
                             : TensorView(values, four));
    for (size_t i = 0; i < expected.size(); ++i)
      context.set_output(i, (sides >> i & 1) != 0 ? on_device(Floats(4)) : nullptr, 4 * sizeof(float),
                         Device::cuda);
    context.run();
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_EQ(context.output(i).device(), (sides >> i & 1) != 0 ? Device::cuda : Device::cpu);
      const TensorView output = context.output(i);
      EXPECT_EQ(output.device() == Device::cpu ? floats_of(output) : floats_at(output.raw(), output.size()),
                floats_of(expected[i].view()))
          << "output " << i << " with sides " << sides;
    }
  }
  context.set_output(1, on_device(Floats(3)), 3 * sizeof(float), Device::cuda);
  const Floats values(4, 1);
  context.set_input(0, TensorView(values, four));
  EXPECT_EQ(code_of([&] { context.run(); }), ErrorCode::invalid_input);
}

TEST_F(CudaEngine, UploadsWeightsOnceAndKeepsToTheWorkspace) {
  const Engine engine = engine_of("MatMul(float32[n,100], weights[100,100])", {.workspace = 20'000});
  const Floats values(100 * 100, 1);
  const auto run_at = [&](int64_t batch) {
    engine.context().run({{"x0", TensorView(values.data(), {batch, 100})}});
  };
  run_at(1);
  counts = {};
  run_at(2);
  EXPECT_LT(counts.allocated_bytes, 100 * 100 * sizeof(float));
  EXPECT_EQ(code_of([&] { run_at(30); }), ErrorCode::workspace_exceeded);
  settings.largest_allocation = 100;
  EXPECT_EQ(code_of([&] { run_at(1); }), ErrorCode::out_of_memory);
}

TEST_F(CudaEngine, ReportsAnIndexOutOfRangeAndCarriesOn) {
  Context context = engine_of("Gather(weights[5,4], int64[n])").context();
  const auto run_with = [&](int64_t index) {
    return code_of([&] { context.run({{"x0", TensorView(&index, {1})}}); });
  };
  for (const int64_t index : {int64_t{5}, int64_t{-6}, int64_t{1} << 32, INT64_MIN})
    EXPECT_EQ(run_with(index), ErrorCode::invalid_input);
  EXPECT_EQ(run_with(-5), std::nullopt);
}

TEST_F(CudaEngine, WaitsForItsStreamBeforeFreeing) {
  float* const result = on_device(Floats(4000));
  {
    Context context =
        engine_of("MatMul(Relu(float32[n,4]), weights[4,4] * 0) + 1").context({.stream = stream});
    context.set_output(0, result, 4000 * sizeof(float), Device::cuda);
    // Each run outgrows the arena while the one before is still queued.
    for (const int64_t rows : {1, 100, 1000}) {
      context.set_input(
          0, TensorView(on_device(Floats(rows * 4)), DType::float32, Shape{rows, 4}, Device::cuda));
      context.run();
    }
  }
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_EQ(floats_at(result, 4000), Floats(4000, 1));
}

TEST_F(CudaEngine, ItsOwnStreamFollowsTheLegacyOne) {
  Context context = engine_of("Relu(float32[4])").context();
  float *const input = on_device(Floats(4)), *const source = on_device(Floats(4, 2));
  cudaMemcpyAsync(input, source, 4 * sizeof(float), cudaMemcpyDefault, cudaStreamLegacy);
  context.set_input(0, TensorView(input, DType::float32, four, Device::cuda));
  context.run();
  EXPECT_EQ(floats_of(context.output(0)), Floats(4, 2));
}

TEST_F(CudaEngine, FetchesMoreThanItsPinnedMemoryHolds) {
  const Engine engine = engine_of("x = float32[n]; Expand(x, {3000000,1}), x * 2, Expand(x + 1, {100000,1})");
  const Floats values{1, 2, 3, 4};
  const Outputs outputs = engine.run({{"x0", TensorView(values, four)}});
  EXPECT_EQ(floats_of(outputs[1].view()), (Floats{2, 4, 6, 8}));
  for (const size_t output : {0, 2}) {
    size_t i = 0;
    const auto is_right = [&](float value) { return value == values[i++ % 4] + (output == 2 ? 1 : 0); };
    EXPECT_TRUE(std::ranges::all_of(outputs[output].values<float>(), is_right));
  }
}

TEST_F(CudaEngine, NarrowsOnlyWhatIsSafe) {
  const BuildOptions half{.precision = "fp16"};
  EXPECT_EQ(typed_steps("Softmax(MatMul(float32[n,8], weights[8,8]) * 2)", half),
            "Cast:float16 MatMul:float32 Softmax:float32 ");
  EXPECT_EQ(typed_steps("y = MatMul(float32[n,8], weights[8,8]); MatMul(y * y, weights[8,8])", half),
            "Cast:float16 MatMul:float32 Mul:float32 MatMul:float32 ");
  EXPECT_EQ(typed_steps("MatMul(Relu(MatMul(float32[n,8], weights[8,8])), weights[8,8])", half),
            "Cast:float16 MatMul:float16 MatMul:float32 ");
  EXPECT_EQ(typed_steps("MatMul(float32[n,8], weights[8,8] * 100000)", half), "MatMul:float32 ");
  EXPECT_EQ(typed_steps("MatMul(Relu(MatMul(float32[n,8], weights[8,8])) + 0.000000001, weights[8,8])", half),
            "Cast:float16 MatMul:float16 Map:float16 MatMul:float32 ");
  EXPECT_EQ(typed_steps("MatMul(float32[n,8], weights[8,8])", {}), "MatMul:float32 ");
}

TEST_F(CudaEngine, ChecksItselfAgainstTheCpu) {
  const auto outcome = [&](std::string_view formula, const BuildOptions& options = {}) {
    return code_of([&] { checked_engine(formula, options); });
  };
  const std::string layer = "MatMul(float32[n,8], weights[8,8])";
  EXPECT_EQ(outcome(layer), std::nullopt);
  EXPECT_EQ(outcome(layer, {.precision = "bf16"}), std::nullopt);
  EXPECT_EQ(outcome(layer + " + RandomNormal(shape={8})"), std::nullopt);
  EXPECT_EQ(outcome("Floor(" + layer + " * 1000)", {.precision = "bf16"}), std::nullopt);
  settings.cublas[0].error = 0.5;
  EXPECT_EQ(outcome(layer), ErrorCode::backend_unavailable);
  EXPECT_EQ(outcome(layer, {.disable = {"cuda-self-check"}}), std::nullopt);
  // No output of these can be compared, so the layer itself is.
  EXPECT_EQ(outcome("ArgMax(" + layer + ", axis=1)"), ErrorCode::backend_unavailable);
  EXPECT_EQ(outcome(layer + " + RandomNormal(shape={8})"), ErrorCode::backend_unavailable);
}

/// The sample has one row, which this cannot fold.
constexpr std::string_view kRefusesSample = "Reshape(MatMul(float32[n,2], weights[2,3]), {2,-1})";

TEST_F(CudaEngine, ChecksItsFirstRunIfTheSampleIsRefused) {
  Context context = checked_engine(kRefusesSample).context({.stream = stream});
  const Floats values{1, 2, 3, 4};
  const auto launches_for = [&](int64_t rows) {
    context.set_input(0, TensorView(on_device(values), DType::float32, Shape{rows, 2}, Device::cuda));
    counts = {};
    context.run();
    return counts.launches;
  };
  // Neither inputs that are wrong nor those that give nothing settle it.
  EXPECT_EQ(code_of([&] { launches_for(1); }), ErrorCode::invalid_input);
  launches_for(0);
  EXPECT_EQ(launches_for(2), 4);
  EXPECT_EQ(launches_for(2), 1);
  const Outputs expected = build(network_of(kRefusesSample)).run({{"x0", TensorView(values, {2, 2})}});
  EXPECT_EQ(compare_values(context.output_value(0), expected.value(0), 1e-6).mismatch, "");
}

TEST_F(CudaEngine, NeverAnswersAfterFailingTheCheckOfItsFirstRun) {
  settings.cublas[0].error = 0.5;
  const Floats values{1, 2, 3, 4};
  const std::vector<Input> inputs{{"x0", TensorView(values, {2, 2})}};
  const Engine alone = checked_engine(kRefusesSample, {.backend = {"cuda"}});
  const Engine listed = checked_engine(kRefusesSample, {.backend = {"cuda", "cpu"}});
  // The sample needs more memory than this, though the real inputs do not.
  const Engine capped = checked_engine("MatMul(float32[n,m,2], weights[2,20])", {.workspace = 8000});
  EXPECT_EQ(code_of([&] { alone.run(inputs); }), ErrorCode::backend_unavailable);
  EXPECT_EQ(code_of([&] { capped.run({{"x0", TensorView(values, {1, 2, 2})}}); }),
            ErrorCode::backend_unavailable);
  EXPECT_EQ(floats_of(listed.run(inputs)[0].view()),
            floats_of(build(network_of(kRefusesSample)).run(inputs)[0].view()));
  EXPECT_EQ(listed.backend(), "cpu");
  EXPECT_EQ(listed.fallback_events().at(0).code, ErrorCode::backend_unavailable);
  settings.cublas[0].error = 0;
  EXPECT_EQ(code_of([&] { alone.context().run(inputs); }), ErrorCode::backend_unavailable);
}

TEST_F(CudaEngine, ChecksADecoderWithItsCache) {
  const std::string decoder =
      "x = Reshape(float32[n,16], {1,2,2,8}); k = Concat(float32[1,2,p,8], x, axis=2); "
      "v = Concat(float32[1,2,p,8], Tanh(x), axis=2); "
      "MatMul(Softmax(MatMul(x, Transpose(k, perm={0,1,3,2}))), v), k, v";
  const Graph graph = parse_formula(decoder);
  const std::vector<Value> values = random_inputs(graph, 2);
  const auto second_answer = [&](const Engine& engine) {
    Context context = engine.context({.state = {{"x1", "y1"}, {"x2", "y2"}}});
    context.set_state({{"x1", values[1]}, {"x2", values[2]}});
    context.run({{"x0", values[0]}});
    return context.run({{"x0", values[0]}}).value(0);
  };
  const Engine engine = checked_engine(decoder);
  EXPECT_NE(engine.impl().pending_check, nullptr);
  EXPECT_EQ(compare_values(second_answer(engine), second_answer(build(network_of(decoder))), 1e-5).mismatch,
            "");
}

}  // namespace
}  // namespace planish::testing
