// Whole graphs, lowered and bound, against the reference kernels. They run on PlainGpu, or where
// PLANISH_TEST_GPU is set on the real one.
#include <gtest/gtest.h>

#include <cmath>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/choosy_gpu.hpp"
#include "backends/cuda/plain_gpu.hpp"
#include "base/convert.hpp"
#include "compiler/compare.hpp"
#include "ops/evaluate.hpp"
#include "runtime/runner.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

const Backend& backend() {
  static const auto kReal = cuda::make_backend(cpu::backend(), []() -> cuda::Gpu& {
    static ChoosyGpu gpu(cuda::open_gpu());
    return gpu;
  });
  return std::getenv("PLANISH_TEST_GPU") != nullptr ? *kReal : PlainGpu::backend();
}

struct Case {
  std::string formula;
  /// At batch 3 and fp32, each step's kernel; a CPU's has a star. Empty: any, so long as all are the GPU's.
  std::string steps{};
};

struct Setting {
  LowerOptions options{};
  double tolerance = 2e-5;
  bool has_special_values = false;
};

/// A real library may leave part of an epilogue to a map.
std::string names_of(const std::vector<StepReport>& steps) {
  std::string names;
  for (const StepReport& step : steps) {
    names += (names.empty() ? "" : " ") + step.kernel.substr(0, step.kernel.find(',')) +
             (step.device == Device::cpu ? "*" : "");
  }
  return names;
}

void check(const Case& test, const Setting& setting = {}) {
  SCOPED_TRACE(text("{} at {}", test.formula, setting.options.precision.usual));
  const Graph graph = parse_formula(test.formula);
  const auto lowered = std::make_shared<Graph>(graph);
  backend().lower(*lowered, setting.options);
  Runner runner(std::make_shared<const Plan>(lowered, &backend()), {.threads = 1});
  std::vector<StepReport> steps;
  // The arena grows between two runs at batch 1, of which the second replays a recording.
  for (const int64_t batch : {1, 1, 3, 1, 0}) {
    std::vector<Value> inputs = random_inputs(graph, batch);
    if (Tensor& first = inputs[0].tensor(); setting.has_special_values && first.size() > 8) {
      const std::array specials{NAN, INFINITY, -INFINITY, 1e30F, -200.0F, 0.0F};
      for (size_t i = 0; i < specials.size(); ++i)
        first.data<float>()[i * first.size() / specials.size()] = specials[i];
    }
    const std::vector<Value> expected = Interpreter().run(graph, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) runner.set_input(i, inputs[i]);
    runner.set_report(batch == 3 ? &steps : nullptr);
    ASSERT_NO_THROW(runner.run());
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_EQ(compare_values(runner.output(i), expected[i], setting.tolerance).mismatch, "")
          << "output " << i << " at batch " << batch << ": " << names_of(steps);
    }
  }
  if (test.steps.empty()) {
    EXPECT_EQ(names_of(steps).find('*'), std::string::npos) << names_of(steps);
  } else if (setting.options.precision.usual == Precision::fp32 && setting.options.disabled.empty()) {
    EXPECT_EQ(names_of(steps), test.steps);
  }
}

/// At every precision. Rounding the inputs of a sum moves it by a few steps of their type.
void check_all(const std::vector<Case>& cases) {
  for (const Case& test : cases) {
    check(test);
    check(test, {{.precision = {Precision::tf32}}, 0x1p-7});
    check(test, {{.precision = {Precision::fp16}}, 0x1p-7});
    check(test, {{.precision = {Precision::bf16}}, 0x1p-4});
  }
}

TEST(CudaSteps, EveryFunctionOnSpecialValues) {
  for (const std::string op :
       {"Abs",         "Ceil",      "Cos",     "Elu",       "Erf",      "Exp",  "Floor", "Gelu",
        "HardSigmoid", "HardSwish", "IsNaN",   "LeakyRelu", "Log",      "Mish", "Neg",   "Reciprocal",
        "Relu",        "Round",     "Sigmoid", "Sin",       "Softplus", "Sqrt", "Swish", "Tanh"}) {
    for (const bool has_special_values : {false, true})
      check({op + "(float32[n,12])", "map"}, {.has_special_values = has_special_values});
    check({op + "(float16[n,7])", "map"}, {.tolerance = 0x1p-10});
  }
  for (const std::string op :
       {"Add", "Sub", "Mul", "Min", "Max", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}) {
    check({op + "(float32[n,3,8], float32[3,1])", "map"}, {.has_special_values = true});
    check({op + "(int64[n,3,5], int64[5])", "map"});
    check({op + "(int32[n,1,8], int32[3,1])", "map"});
  }
  for (const int type : {1, 2, 6, 7, 9, 10, 16}) {
    const std::string to = ", to=" + std::to_string(type) + ")";
    check({"Cast(float32[n,12]" + to + ", Cast(int64[n,5]" + to + ", Cast(bool[n,4]" + to},
          {.has_special_values = true});
  }
}

TEST(CudaSteps, Chains) {
  check_all({
      {"x = float32[n,80]; Tanh(x * Sigmoid(x) + weights[80]) / 3", "map"},
      {"x = float32[n,5,7]; Where(Less(x, 0), Exp(x), Clip(x, 0.5, 2))", "map map map"},
      {"x = float32[n,9]; Gelu(x, approximate=tanh), Elu(x, alpha=0.5), Pow(Abs(x), x), PRelu(x, "
       "weights[9]), Clip(x, _, 1)"},
      {"a = bool[n,70]; b = bool[70]; Xor(And(a, b), Not(Or(a, b))), Where(a, int64[n,70], int64[1])"},
      {"a = float32[n,70]; a + float32[70] + float32[70] + float32[70] + float32[70] + float32[70] + "
       "float32[70]",
       "map map"},
      {"Cast(Cast(float32[n,70], to=7), to=1) * 2", "map map"},
      {"Floor(Cast(Cast(float32[n,70] * 1000, to=10), to=1))", "map map"},
  });
}

TEST(CudaSteps, Movement) {
  for (const std::string type : {"float32", "float16", "int64", "uint8", "float64"}) {
    const auto with_x = [&](const std::string& outputs) {
      check({"x = " + type + "[n,4,6,8]; " + outputs}, {.tolerance = 0});
    };
    with_x(
        "Transpose(x, perm={0,2,1,3}), Transpose(x), Tile(x, {1,2,1,3}), Concat(x, x, axis=2), Concat(x, "
        "Slice(x, {1}, {4}, {3}), axis=3)");
    with_x(
        "Slice(x, {2}, {6}, {3}), Slice(x, {-1,5}, {-9,0}, {3,2}, {-2,-1}), Expand(Slice(x, {1}, {2}, {1}), "
        "{1,3,1,1})");
    with_x(
        "Pad(x, {0,1,0,2,0,0,3,2}), Gather(x, {3,-1,0}, axis=1), Gather(x, int32[n,2], axis=3), Gather(x, 2, "
        "axis=2)");
    with_x("GatherElements(x, int64[n,2,6,4], axis=2), GatherND(x, int64[n,5,2], batch_dims=1)");
  }
  check({"Pad(float32[n,5], {0,1,0,2}, 1.5), Gather(weights[10,64], int64[n,m]), GatherND(weights[4,5], "
         "int64[n,2])"},
        {.tolerance = 0});
}

TEST(CudaSteps, AnIndexOutOfRangeIsReportedOnce) {
  const auto lowered = std::make_shared<Graph>(parse_formula("Relu(Gather(weights[5,4], int64[1]))"));
  backend().lower(*lowered, {});
  Runner runner(std::make_shared<const Plan>(lowered, &backend()), {.threads = 1});
  // By a launch, and then by a replay.
  for (const int64_t index : {5, 4, -6, -5}) {
    runner.set_input(0, TensorView(&index, {1}));
    std::optional<ErrorCode> code;
    try {
      runner.run();
    } catch (const Error& error) {
      code = error.code();
    }
    EXPECT_EQ(code, index == 5 || index == -6 ? std::optional(ErrorCode::invalid_input) : std::nullopt)
        << index;
  }
}

TEST(CudaSteps, Rows) {
  check({"ReduceMax(LogSoftmax(Pad(Abs(float32[n,1]) + 18, {0,0,0,2})), {1})"});
  // The lengths call for a thread, a warp and a block.
  for (const std::string shape : {"[n,3,5]", "[n,2,300]", "[n,1,2500]", "[n,200,3]"}) {
    const std::string x = "x = float32" + shape + "; ";
    for (const bool has_special_values : {false, true}) {
      check(
          {x +
           "Softmax(x), LogSoftmax(x), Softmax(x, axis=1), ReduceMax(x, {1}), ReduceMin(x, {2}, keepdims=0)"},
          {.has_special_values = has_special_values});
    }
    check({x + "y = x + 1; ReduceSum(y, {1,2}), ReduceMean(y, {1}), GlobalAveragePool(y), GlobalMaxPool(y)"});
  }
  check({"x = float32[n,3,4,50]; ReduceSum(x, {1,3}), ReduceMax(x, {3,1}, keepdims=0), ReduceMean(x, {1,-1})",
         "reduce reduce reduce"});
  check({"ReduceMin(float16[2,3,n,5,2], {0,1,3})", "reduce"}, {.tolerance = 0});
  const std::string half = "Cast(weights[8], to=10)";
  check({"p = " + half + "; BatchNormalization(float16[n,8,5,4], p, " + half + ", " + half + ", p)", "map"},
        {.tolerance = 0x1p-10});
  check_all({
      {"BatchNormalization(float32[n,70], float32[70], float32[70], float32[70], Abs(float32[70]), "
       "epsilon=0.5)"},
      {"LayerNormalization(float32[n,3,70] + 100, weights[70], weights[70])", "map norm"},
      {"x = float32[n,3,6]; LayerNormalization(x, weights[3,6], axis=1), RMSNormalization(x, weights[1,6])",
       "norm norm"},
      {"x = float32[n,6,5,4]; InstanceNormalization(x, weights[6], weights[6]), GroupNormalization(x, "
       "weights[6], weights[6], num_groups=2)",
       "norm norm"},
      {"x = float32[n,3,5,4]; Resize(x, _, _, {9,7}, axes={2,3}, mode=linear), Resize(x, _, _, {3}, "
       "axes={2}, mode=cubic), Resize(x, _, _, {8}, axes={3})",
       "resize resize resize"},
  });
}

const std::vector<Case> kProducts{
    {"Relu(MatMul(float32[n,3,20], weights[20,8] - 1) + weights[8] + float32[n,3,8])", "cuBLASLt"},
    {"Gelu(MatMul(float32[n,7], weights[7,5] - 1) + weights[1,5], approximate=tanh)", "cuBLASLt"},
    {"Sigmoid(Gemm(float32[n,16], weights[8,16] - 1, weights[8], transB=1))", "cuBLASLt"},
    {"MatMul(float32[n,2,3,5], float32[n,2,5,7]), MatMul(float32[3,5], float32[n,5,4]), "
     "MatMul(float32[n,1,3,5], float32[2,5,4])",
     "cuBLASLt cuBLASLt cuBLASLt"},
    {"MatMul(float32[2,n], float32[n,3]) + weights[3]", "cuBLASLt"},
    {"y = MatMul(float32[n,4], weights[4,4]); Relu(y), y + weights[5,1,4]", "cuBLASLt map map"},
    {"x = float32[n,8,6,5]; y = Relu(Conv(x, weights[8,8,3,3] - 1, weights[8], pads={1,1,1,1})); "
     "Relu(Conv(y, weights[8,8,1,1] - 1, weights[8]) + y)",
     "copy cuDNN cuBLASLt copy"},
    {"x = float32[n,8,5,5]; Relu(Conv(x, weights[8,8,3,3] - 1, weights[8], pads={1,1,1,1}) + x)",
     "copy cuDNN copy"},
    {"Swish(Conv(float32[n,4,9,8], weights[6,2,3,2] - 1, group=2, strides={2,1}, dilations={1,2}, "
     "pads={1,2,1,2}))",
     "copy cuDNN copy"},
};

TEST(CudaSteps, Products) {
  check_all(kProducts);
  check({"Gemm(float16[6,n], float16[6,4], float16[4], transA=1)", "copy cuBLASLt"}, {.tolerance = 0x1p-9});
}

TEST(CudaSteps, ProductsWithVectors) {
  check_all({{"MatMul(float32[n,3,8], weights[8]), MatMul(float32[8], float32[n,8,4])", "cuBLASLt cuBLASLt"},
             {"MatMul(float32[8], weights[8,4]), MatMul(float32[8], weights[8])", "cuBLASLt cuBLASLt"}});
}

void check_scaled_products(const std::string& kernel) {
  const Setting halves{.tolerance = 0x1p-9};
  const std::string gemm = "Gemm(float16[n,8], float16[8,4], ";
  check({gemm + "float16[4], alpha=0.25)", kernel}, halves);
  check({gemm + "float16[n,1], alpha=-2.0, beta=0.5)", kernel + " map map"}, halves);
  // An addend that counts for nothing may be NaN.
  check({gemm + "Cast(Log(0 - weights[4]), to=10), beta=0.0)", kernel}, halves);
  // The sums are beyond float16 until they are scaled.
  check({"Gemm(Abs(float16[n,8]) + 1, Cast(weights[8,4] * 30000, to=10), alpha=0.001)", "map " + kernel},
        halves);
}

TEST(CudaSteps, ScaledProducts) {
  check_scaled_products("cuBLASLt");
}

TEST(CudaSteps, FusedActivationsKeepNanAndInfinity) {
  // The logarithms of negative inputs are NaN, and the reciprocals of their ReLUs infinite.
  for (const std::string x : {"Log(float32[n,8,8,8] + 2.9)", "Reciprocal(Relu(float32[n,8,8,8] + 2.9))"}) {
    check_all({{"Relu(MatMul(" + x + ", weights[8,8]) + weights[8])"},
               {"Relu(Conv(" + x + ", weights[8,8,3,3], weights[8]))"}});
  }
  check_all({{"Gelu(MatMul(Log(float32[n,8,8] + 2.5), weights[8,8]), approximate=tanh)"}});
}

TEST(CudaSteps, Windows) {
  check_all({
      {"Conv(float32[n,3,9], weights[4,3,3] - 1, auto_pad=SAME_UPPER, strides={2}), Conv(float32[n,2,4,3,4], "
       "float32[3,2,2,2,3], pads={0,1,0,1,0,0})"},
      {"Clip(Conv(float32[n,8,7,6], weights[8,1,3,3] - 1, weights[8], group=8, strides={2,2}, "
       "pads={1,1,1,1}), 0, 6)",
       "copy depthwise copy"},
      {"x = float32[n,3,5,5]; Conv(x, weights[3,1,3,3], group=3, auto_pad=SAME_LOWER) + x",
       "copy depthwise copy"},
      {"ConvTranspose(float32[n,4,3,4], weights[4,3,3,2] - 1, weights[6], group=2, strides={2,3}, "
       "pads={1,0,0,1}, output_padding={1,0})",
       "copy direct convolution copy"},
      {"ConvTranspose(float32[n,2,5], weights[2,3,3], dilations={2}, strides={2}, auto_pad=SAME_UPPER)"},
      {"x = float32[n,4,7,6]; MaxPool(x, kernel_shape={3,3}, strides={2,2}, pads={1,1,1,1}), AveragePool(x, "
       "kernel_shape={2,3}, pads={1,1,0,0})",
       "copy pool copy pool copy"},
      {"AveragePool(float32[n,3,8], kernel_shape={3}, strides={3}, pads={1,0}, ceil_mode=1, "
       "count_include_pad=1), MaxPool(float32[n,2,4,5,4], kernel_shape={2,2,2}, dilations={1,2,1})"},
      {"y = Conv(float32[n,3,6,6], weights[8,3,1,1]); Concat(y * Sigmoid(GlobalAveragePool(y)), y, axis=1)"},
  });
  check({"MaxPool(float32[n,4,6,6], kernel_shape={2,2})"}, {.has_special_values = true});
}

TEST(CudaSteps, Attention) {
  const std::string heads =
      "q = Transpose(float32[n,35,2,8], perm={0,2,1,3}); k = Transpose(float32[n,70,2,8], perm={0,2,3,1}); v "
      "= Transpose(float32[n,70,2,6], perm={0,2,1,3}); ";
  check_all({
      {heads + "Transpose(MatMul(Softmax(MatMul(q, k) * 0.125 + float32[n,1,1,70]), v), perm={0,2,1,3})",
       "attention"},
      {"MatMul(Softmax(MatMul(float32[n,3,5], float32[5,n]) * 0.25), float32[n,20])", "attention"},
      {"MatMul(Softmax(MatMul(float32[1,4], float32[4,1]) * 0.25 + float32[n,3,6]), float32[6,4])",
       "attention"},
  });
  // Whole tiles of keys, and whole rows, are masked.
  const std::string masked =
      "w = Softmax(MatMul(float32[n,9,4], float32[n,4,130]) + Log(Relu(float32[9,1] + Sign(weights[130]) * "
      "0) * Pad(weights[30], {100,0}))); ";
  check({masked + "MatMul(w, float32[n,130,4])", "map attention"});
  check({masked + "MatMul(Where(IsNaN(w), 0, w), float32[n,130,4])", "map attention"});
  check({"MatMul(Softmax(MatMul(float32[2,128], float32[128,3]) * 0.01), float32[3,128])", "attention"});
  check({"MatMul(Softmax(MatMul(float32[2,129], float32[129,3]) * 0.01), float32[3,4])",
         "cuBLASLt map softmax cuBLASLt"});
}

TEST(CudaSteps, LeavesTheRestToTheCpu) {
  for (const Case& test : std::vector<Case>{
           {"y = Relu(float32[n,6]); Exp(CumSum(y, {1})) + y, y", "map transfer* scan* transfer* map"},
           {"x = float32[n,4]; y = Relu(x); Gather(y, Reshape(Slice(NonZero(y), {1}, {2}, {0}), {-1}), "
            "axis=1)",
            "map reference* copy gather"},
           {"x = float32[n,m]; Reshape(Relu(x), Shape(Transpose(x)), allowzero=1) * "
            "Sqrt(Cast(Gather(Shape(x), 1), to=1))",
            "map copy map"},
           {"int64[2] + {1,2}", "elementwise*"},
           {"Sinh(Cast(Relu(float32[n,4]), to=11))", "map transfer* cast* reference*"},
           {"LSTM(Relu(float32[2,n,4]), weights[1,12,4] - 1, weights[1,12,3] - 1, hidden_size=3)",
            "map transfer* gemm* recurrence*"},
       })
    check(test);
}

TEST(CudaSteps, PlacementIsKnownWithoutSizes) {
  for (const auto& [formula, device] : std::vector<std::pair<std::string, Device>>{
           {"Pad(float32[n,4], {0,1,0,1})", Device::cuda},
           {"Pad(float32[n,4], {0,1,0,1}, mode=reflect)", Device::cpu},
           {"Pad(float32[n,4], {0,1,0,-1})", Device::cpu},
           {"ReduceSum(float32[n,4,5], {0,2})", Device::cuda},
           {"RMSNormalization(float32[n,4], weights[4])", Device::cuda},
           {"RMSNormalization(float16[n,4], weights[4])", Device::cpu},
       }) {
    const auto lowered = std::make_shared<Graph>(parse_formula(formula));
    backend().lower(*lowered, {});
    ASSERT_EQ(lowered->nodes.size(), 1) << formula;
    EXPECT_EQ(backend().device_for(*lowered, lowered->nodes[0]), device) << formula;

    Runner runner(std::make_shared<const Plan>(lowered, &backend()), {.threads = 1});
    std::vector<StepReport> steps;
    runner.set_input(0, random_inputs(*lowered, 3)[0]);
    runner.set_report(&steps);
    runner.run();
    EXPECT_EQ(steps.at(0).device, device) << formula;
  }
}

TEST(CudaSteps, EachRewriteCanBeSwitchedOff) {
  for (const std::string& name : backend().switches()) {
    for (const Case& test : kProducts) check(test, {{.disabled = {name}}});
  }
}

TEST(CudaSteps, TunedEnginesAgree) {
  for (const Case& test : {kProducts[0], kProducts[7]})
    check(test, {{.precision = {Precision::fp16}, .tune = true}, 0x1p-7});
}

TEST(CudaSteps, FinishesWhatALibraryRefuses) {
  using Options = cuda::LibraryOptions;
  auto& accepts = ChoosyGpu::accepts;
  accepts = [](const Options& options, size_t) { return options.activation == "Identity"_fn; };
  check_all(kProducts);
  accepts = [](const Options& options, size_t) {
    return options.activation == "Identity"_fn && !options.has_bias && !options.has_residual;
  };
  for (const Case& test : kProducts) check(test);
  accepts = [](const Options&, size_t) { return false; };
  for (const Case& test : kProducts) check_all({{test.formula}});
  check({kProducts[0].formula, "direct product"});
  check({kProducts[7].formula, "copy direct convolution copy"});
  check_scaled_products("direct product");
  accepts = nullptr;
}

}  // namespace
}  // namespace planish::testing
