// Engines and contexts on PlainGpu: what is copied, waited for, recorded and refused.
#include <gtest/gtest.h>

#include <cstring>

#include "api/self_check.hpp"
#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/plain_gpu.hpp"
#include "formats/engine/compiled.hpp"
#include "support/networks.hpp"

namespace planish::testing {
namespace {

class CudaEngine : public ::testing::Test {
 protected:
  CudaEngine() { gpu.settings = {}; }
  ~CudaEngine() override { gpu.settings = {}; }

  /// Through a compiled section, as a loaded engine comes.
  static EngineDraft draft_of(const Network& network, const BuildOptions& options = {}) {
    static const auto backend =
        cuda::make_backend(cpu::backend(), []() -> cuda::Gpu& { return PlainGpu::instance(); });
    const Rope section = write_compiled(lowered(normalised(network, options), options, *backend, "gpu"));
    std::string bytes(section.size(), 0);
    section.copy_to(reinterpret_cast<std::byte*>(bytes.data()));
    return std::make_shared<Engine::Impl>(read_compiled(Bytes::of(bytes)), options, backend.get());
  }

  static Engine engine_of(std::string_view formula, const BuildOptions& options = {}) {
    return Engine(draft_of(network_of(formula), options));
  }

  /// The operators of a lowered graph, each with the type that it gives.
  static std::string typed_steps(std::string_view formula, const BuildOptions& options) {
    const EngineDraft engine = draft_of(network_of(formula), options);
    std::string steps;
    for (const Node& node : engine->compiled.graph->nodes)
      steps += text("{}:{} ", node.op, engine->compiled.graph->fact(node.output()).dtype);
    return steps;
  }

  float* on_device(const Floats& values) {
    void* const memory = held.emplace_back(gpu.allocate(values.size() * sizeof(float))).get();
    return static_cast<float*>(std::memcpy(memory, values.data(), values.size() * sizeof(float)));
  }

  static std::optional<ErrorCode> code_of(FunctionRef<void()> work) {
    try {
      work();
    } catch (const Error& error) {
      return error.code();
    }
    return std::nullopt;
  }

  PlainGpu& gpu = PlainGpu::instance();
  std::vector<std::shared_ptr<void>> held;
  const Shape four{4};
  /// PlainGpu takes any stream.
  void* const stream = this;
};

TEST_F(CudaEngine, ReplaysARepeatedBindingWithoutWaiting) {
  Context context = engine_of("Softmax(Relu(float32[n])) * 4").context({.stream = stream});
  std::vector<float*> results;
  for (int run = 0; run < 5; ++run) {
    // New addresses each time, and inputs from either side.
    const Floats values(4, static_cast<float>(run));
    context.set_input(0, run % 2 == 0 ? TensorView(values, four)
                                      : TensorView(on_device(values), DType::float32, four, Device::cuda));
    context.set_output(0, results.emplace_back(on_device(Floats(4))), 4 * sizeof(float), Device::cuda);
    if (run == 3) gpu.counts = {};
    context.run();
  }
  EXPECT_EQ(gpu.counts.replays, 2);
  EXPECT_EQ(gpu.counts.launches, 0);
  EXPECT_EQ(gpu.counts.waits, 0);
  EXPECT_EQ(context.output(0).device(), Device::cuda);
  EXPECT_EQ(context.output(0).raw(), results.back());
  EXPECT_EQ(code_of([&] { context.take_output(0); }), ErrorCode::invalid_input);
  gpu.finish();
  for (const float* result : results) EXPECT_EQ(Floats(result, result + 4), Floats(4, 1));
}

TEST_F(CudaEngine, TakesInputsAndOutputsOnEitherSide) {
  // An input itself, a result twice, a view, a CPU step's result, and what follows a size that depends on
  // data.
  const Network network = network_of(
      "x = float32[n]; y = Relu(x); x, y, y, Reshape(x, {2,2}), CumSum(x, {0}), Gather(y, NonZero(x)), "
      "Cast(NonZero(y), to=1)");
  const Engine reference = build(network, {.optimize = false});
  Context context = Engine(draft_of(network)).context();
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
      EXPECT_EQ(floats_of(context.output(i)), floats_of(expected[i].view()))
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
  gpu.counts = {};
  run_at(2);
  EXPECT_LT(gpu.counts.allocated_bytes, 100 * 100);
  EXPECT_EQ(code_of([&] { run_at(30); }), ErrorCode::workspace_exceeded);
  gpu.settings.largest_allocation = 100;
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

TEST_F(CudaEngine, NarrowsOnlyWhatIsSafe) {
  const BuildOptions half{.precision = "fp16"};
  EXPECT_EQ(typed_steps("Softmax(MatMul(float32[n,8], weights[8,8]) * 2)", half),
            "Cast:float16 Product:float16 Mul:float16 Softmax:float16 Cast:float32 ");
  EXPECT_EQ(typed_steps("y = MatMul(float32[n,8], weights[8,8]); y * y", half),
            "Cast:float16 Product:float16 Map:float32 ");
  EXPECT_EQ(typed_steps("MatMul(float32[n,8], weights[8,8] * 100000)", half), "Product:float32 ");
  EXPECT_EQ(typed_steps("MatMul(float32[n,8], weights[8,8]) + 0.000000001", half),
            "Cast:float16 Product:float16 Map:float32 ");
  EXPECT_EQ(typed_steps("MatMul(float32[n,8], weights[8,8])", {}), "Product:float32 ");
}

TEST_F(CudaEngine, UsesTunedAlgorithmsOnlyAtTheirShape) {
  std::vector<size_t> asked;
  gpu.settings.accepts = [&](const cuda::LibraryOptions&, size_t choice) { return choice == 4; };
  Context context = engine_of("MatMul(float32[n,2], weights[2,2])",
                              {.shapes = {{"x0", {{2, 2}, {2, 2}, {2, 2}}}}, .tune = true})
                        .context();
  gpu.settings.accepts = [&](const cuda::LibraryOptions&, size_t choice) {
    return asked.emplace_back(choice) == 0;
  };
  const Floats values(6, 1);
  context.run({{"x0", TensorView(values.data(), {2, 2})}});
  EXPECT_TRUE(asked.empty());
  context.run({{"x0", TensorView(values, {3, 2})}});
  EXPECT_EQ(asked, std::vector<size_t>{0});
}

TEST_F(CudaEngine, ChecksItselfAgainstTheCpu) {
  const auto outcome = [&](std::string_view formula, const BuildOptions& options = {}) {
    Network network = network_of(formula);
    return code_of([&] { check_against_cpu(*draft_of(network, options), [&] { return network; }); });
  };
  const std::string layer = "MatMul(float32[n,8], weights[8,8])";
  EXPECT_EQ(outcome(layer), std::nullopt);
  EXPECT_EQ(outcome(layer, {.precision = "bf16"}), std::nullopt);
  EXPECT_EQ(outcome(layer + " + RandomNormal(shape={8})"), std::nullopt);
  gpu.settings.error = 0.5;
  EXPECT_EQ(outcome(layer), ErrorCode::backend_unavailable);
  EXPECT_EQ(outcome(layer, {.disable = {"cuda-self-check"}}), std::nullopt);
  EXPECT_EQ(outcome("Floor(" + layer + ")"), std::nullopt);
}

}  // namespace
}  // namespace planish::testing
