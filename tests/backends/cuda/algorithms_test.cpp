// Which of the libraries' algorithms a layer ends up on, whatever they offer, refuse or get wrong.
#include "backends/cuda/emulated_engine.hpp"
#include "planish/profile.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

constexpr std::string_view kConvolution = "Relu(Conv(float32[n,8,4,4], weights[8,8,3,3] - 1, weights[8]))";
constexpr std::string_view kDense = "Relu(MatMul(float32[n,8], weights[8,8] - 1))";

class CudaAlgorithms : public CudaEngine {
 protected:
  /// Of the step that does the most arithmetic, after runs that gave the reference kernels' answers.
  static std::string kernel_of(std::string_view formula, const Engine& engine, int64_t batch = 2) {
    std::vector<Value> values = random_inputs(parse_formula(formula), batch);
    const std::vector<Input> inputs{{"x0", values[0]}};
    Context context = engine.context();
    const double tolerance = engine.options().precision == "fp32" ? 1e-5 : 0x1p-7;
    // The special values come after the algorithm has been chosen.
    for (const float first : {1.0F, 1.0F, NAN, INFINITY}) {
      values[0].tensor().data<float>()[0] = first;
      const Outputs expected = build(network_of(formula), {.optimize = false}).run(inputs);
      EXPECT_EQ(compare_values(context.run(inputs).value(0), expected.value(0), tolerance).mismatch, "")
          << first;
    }
    return std::ranges::max(profile(context, inputs, {.runs = 1}).steps, {}, &ProfileStep::flops).kernel;
  }

  static std::string kernel_of(std::string_view formula, const BuildOptions& options = {}) {
    return kernel_of(formula, engine_of(formula, options));
  }
};

TEST_F(CudaAlgorithms, AGoodEngineAloneComesBeforeAFallbackThatFuses) {
  settings.cudnn = {{.is_fallback = true}, {.takes_addends = false, .takes_activation = false}};
  EXPECT_EQ(kernel_of(kConvolution), "cuDNN, map (engine 1)");
  settings.cudnn.pop_back();
  EXPECT_EQ(kernel_of(kConvolution), "cuDNN (fallback engine 0)");
  settings.cudnn.clear();
  EXPECT_EQ(kernel_of(kConvolution), "direct convolution");
}

TEST_F(CudaAlgorithms, TheNextTakesOverFromOneThatRefusesToLaunch) {
  settings.cudnn = settings.cublas = {{.refuses_launch = true}, {.workspace_bytes = 1 << 20}};
  EXPECT_EQ(kernel_of(kConvolution), "cuDNN (engine 1)");
  EXPECT_EQ(kernel_of(kDense), "cuBLASLt (algorithm 1)");
  settings.cudnn = settings.cublas = {{.refuses_launch = true}};
  EXPECT_EQ(kernel_of(kConvolution), "direct convolution");
  EXPECT_EQ(kernel_of(kDense), "direct MatMul, map");
}

TEST_F(CudaAlgorithms, ARefusalInsideACaptureIsSurvived) {
  settings.cublas = {{}, {}};
  Context context = engine_of("Softmax(" + std::string(kDense) + " * 0)").context();
  const Floats values(8, 1);
  for (int run = 0; run < 4; ++run) {
    settings.cublas[0].refuses_launch = run > 0;
    EXPECT_EQ(floats_of(context.run({{"x0", TensorView(values, {1, 8})}})[0].view()), Floats(8, 0.125));
  }
  EXPECT_GT(counts.replays, 0);
}

TEST_F(CudaAlgorithms, AReluIsFusedOnlyWhereItKeepsNanAndInfinity) {
  settings.cublas = {{}};
  EXPECT_EQ(kernel_of(kDense), "cuBLASLt (algorithm 0)");
  settings.cublas = {{.loses_nan = true}};
  EXPECT_EQ(kernel_of(kDense), "cuDNN (engine 0)");
  settings.cudnn = {{.loses_infinity = true}};
  EXPECT_EQ(kernel_of(kDense), "cuBLASLt, map (algorithm 0)");
  EXPECT_EQ(kernel_of(kConvolution), "cuDNN, map (engine 0)");
  // In float16 the largest float32 is infinite.
  EXPECT_EQ(kernel_of(kConvolution, {.precision = "fp16"}), "cuDNN (engine 0)");
}

TEST_F(CudaAlgorithms, GeluIsFusedWhereTheInputsAreRounded) {
  const std::string sums = "MatMul(float32[n,8], weights[8,8])";
  const std::string exact = "Gelu(" + sums + ")", by_tanh = "Gelu(" + sums + ", approximate=tanh)";
  EXPECT_EQ(kernel_of(exact), "cuBLASLt, map (algorithm 0)");
  EXPECT_EQ(kernel_of(by_tanh), "cuBLASLt, map (algorithm 0)");
  EXPECT_EQ(kernel_of(by_tanh, {.precision = "fp16"}), "cuBLASLt (algorithm 0)");
  EXPECT_EQ(kernel_of(exact, {.precision = "tf32"}), "cuDNN (engine 0)");
  EXPECT_EQ(kernel_of("MatMul(" + exact + ", weights[8,2])", {.precision = "fp16"}), "cuDNN (engine 0)");
}

TEST_F(CudaAlgorithms, AnEngineIsCompiledOnlyForFixedSizesAndOnlyOnce) {
  settings.cudnn = {{.takes_activation = false}, {.needs_compiling = true}};
  EXPECT_EQ(kernel_of(kConvolution), "cuDNN, map (engine 0)");
  const std::string layer = ", weights[8,8,3,3] - 1, weights[8], pads={1,1,1,1}))";
  const std::string twice = "Relu(Conv(Relu(Conv(float32[2,8,4,4]" + layer + layer;
  EXPECT_EQ(kernel_of(twice, {.disable = {"cuda-compiled-engines"}}), "cuDNN, map (engine 0)");
  EXPECT_EQ(counts.compilations, 0);
  EXPECT_EQ(kernel_of(twice), "cuDNN (engine 1)");
  EXPECT_EQ(counts.compilations, 1);
}

TEST_F(CudaAlgorithms, AttentionGoesToCudnnWithoutAMask) {
  const auto attention = [](const std::string& batch, const std::string& mask) {
    return "x = Tanh(float32[" + batch + ",2,9,8]); MatMul(Softmax(MatMul(x, Transpose(x, perm={0,1,3,2}))" +
           mask + "), x)";
  };
  const BuildOptions half{.precision = "fp16"};
  EXPECT_EQ(kernel_of(attention("2", ""), half), "cuDNN (engine 1)");
  EXPECT_EQ(kernel_of(attention("2", "")), "attention");
  EXPECT_EQ(kernel_of(attention("n", ""), half), "attention");
  EXPECT_EQ(kernel_of(attention("2", " + weights[9]"), half), "attention");
  settings.cudnn[1].refuses_launch = true;
  EXPECT_EQ(kernel_of(attention("2", ""), half), "attention");
}

TEST_F(CudaAlgorithms, TheWorkspaceSteersTheChoice) {
  settings.cudnn = settings.cublas = {{.workspace_bytes = 100'000}, {.workspace_bytes = 0}};
  for (const std::string_view layer : {kConvolution, kDense}) {
    EXPECT_TRUE(kernel_of(layer, {.workspace = 200'000}).ends_with(" 0)"));
    // The first would fit this alone, but not beside the tensors.
    EXPECT_TRUE(kernel_of(layer, {.workspace = 100'100}).ends_with(" 1)"));
    EXPECT_TRUE(kernel_of(layer, {.workspace = 20'000}).ends_with(" 1)"));
  }
}

TEST_F(CudaAlgorithms, ATunedChoiceHoldsOnlyAtItsShape) {
  constexpr std::string_view kPlain = "MatMul(float32[n,8], weights[8,8] - 1)";
  settings.cublas = {{.refuses_launch = true}, {.refuses_launch = true}, {}};
  const Engine tuned = engine_of(kPlain, {.shapes = {{"x0", {{1, 8}, {2, 8}, {3, 8}}}}, .tune = true});
  settings.cublas = {{}, {}, {}};
  const Engine loaded = load(Source(tuned.serialize()), {.rebuild = false});
  EXPECT_EQ(kernel_of(kPlain, loaded, 2), "cuBLASLt (algorithm 2)");
  EXPECT_EQ(kernel_of(kPlain, loaded, 3), "cuBLASLt (algorithm 0)");
}

TEST_F(CudaAlgorithms, ATunedChoiceIsLeftWhenOnlyTheSecondMatrixChanges) {
  settings.cublas = {{.refuses_launch = true}, {}};
  const Engine engine = engine_of("MatMul(float32[2,2], float32[2,n])",
                                  {.shapes = {{"x1", {{2, 1}, {2, 2}, {2, 3}}}}, .tune = true});
  settings.cublas = {{}, {}};
  Context context = engine.context();
  const Floats values(6, 1);
  const auto kernel_at = [&](int64_t columns) {
    const std::vector<Input> inputs{{"x0", TensorView(values.data(), {2, 2})},
                                    {"x1", TensorView(values.data(), {2, columns})}};
    return profile(context, inputs, {.runs = 1}).steps.at(0).kernel;
  };
  EXPECT_EQ(kernel_at(2), "cuBLASLt (algorithm 1)");
  EXPECT_EQ(kernel_at(3), "cuBLASLt (algorithm 0)");
}

}  // namespace
}  // namespace planish::testing
