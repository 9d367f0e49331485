// Elementwise chains, movement, reductions and norms, and what is left to the CPU.
#include "backends/cuda/kernels/choosy_gpu.hpp"
#include "backends/cuda/kernels/comparison.hpp"
#include "runtime/runner.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

TEST_F(CudaSteps, EveryFunctionOnSpecialValues) {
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

TEST_F(CudaSteps, Chains) {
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

TEST_F(CudaSteps, CommonChainsAreNotInterpreted) {
  size_t interpreted = 0;
  ChoosyGpu::tamper = [&](cuda::Work& work) {
    interpreted += std::holds_alternative<cuda::Map>(work) ? 1 : 0;
  };
  for (const std::string chain :
       {"Gelu(x + weights[16])", "Relu(x + y)", "y * Swish(x)", "x * float32[n,5,1] + weights[16] + y",
        "Cast(x, to=10)", "Tanh(Sigmoid(x) * y + float32[1])", "Clip(x * 2, 0, 6)",
        "Cast(float16[n,5,16], to=1) + x"}) {
    for (const bool has_special_values : {false, true})
      check({"x = float32[n,5,16]; y = float32[n,5,16]; " + chain, "map"},
            {.has_special_values = has_special_values});
    EXPECT_EQ(std::exchange(interpreted, 0), 0) << chain;
  }
  check_all(
      {{"x = float32[n,5,16]; x - float32[16], Exp(Tanh(Sin(x))), (x + float32[16]) * float32[5,1], Tanh(x) "
        "* Tanh(x)"}});
}

TEST_F(CudaSteps, TiledTranspositions) {
  size_t tiled = 0;
  ChoosyGpu::tamper = [&](cuda::Work& work) {
    tiled += std::holds_alternative<cuda::Transposition>(work) ? 1 : 0;
  };
  for (const std::string type : {"float32", "float16", "int64", "uint8"}) {
    for (const std::string order : {"0,1,3,2", "0,3,1,2", "3,1,0,2"}) {
      check({"Transpose(" + type + "[n,2,45,70], perm={" + order + "})", "copy"}, {.tolerance = 0});
      EXPECT_GT(std::exchange(tiled, 0), 0) << order;
    }
  }
}

TEST_F(CudaSteps, NormsAddTheirResidual) {
  // The lengths call for a part of a warp, for several warps, and for threads that take several parts each.
  for (const std::string length : {"24", "768", "1100", "8200"}) {
    const std::string x =
        "y = float32[n,2," + length + "] + float32[n,2," + length + "]; w = weights[" + length + "]; ";
    for (const bool has_special_values : {false, true}) {
      check({x + "LayerNormalization(y, w, w)", "norm"}, {.has_special_values = has_special_values});
      check({x + "RMSNormalization(y, w), y", "norm"});
    }
  }
  check({"RMSNormalization(float16[n,40] + float16[n,40], weights[40])", "norm"}, {.tolerance = 0x1p-9});
  check_all({{"y = float32[n,16] + float32[n,16]; z = Tanh(y); LayerNormalization(y, weights[16]), z",
              "map map norm"},
             {"x = LayerNormalization(float32[n,16], weights[16]); "
              "MatMul(LayerNormalization(MatMul(x, weights[16,16] - 1) + x, weights[16]), weights[16,4] - 1)",
              "norm library norm library"}});
}

TEST_F(CudaSteps, Movement) {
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
  check({"x = float32[n,3]; Concat(x, x, x, Slice(x, {0}, {0}, {1}), x, x, x, axis=1), Concat(Slice(x, {0}, "
         "{0}, {1}), x, axis=1)"},
        {.tolerance = 0});
  check({"Pad(float32[n,5], {0,1,0,2}, 1.5), Gather(weights[10,64], int64[n,m]), GatherND(weights[4,5], "
         "int64[n,2])"},
        {.tolerance = 0});
}

TEST_F(CudaSteps, AnIndexOutOfRangeIsReportedOnce) {
  const auto lowered = std::make_shared<Graph>(parse_formula("Relu(Gather(weights[5,4], int64[1]))"));
  gpu_backend().lower(*lowered, {});
  Runner runner(std::make_shared<const Plan>(lowered, &gpu_backend()), {.threads = 1});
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

TEST_F(CudaSteps, Rows) {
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
  check({"InstanceNormalization(float32[n,6,40], weights[6], weights[6])"}, {.has_special_values = true});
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

TEST_F(CudaSteps, LeavesTheRestToTheCpu) {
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

TEST_F(CudaSteps, PlacementIsKnownWithoutSizes) {
  for (const auto& [formula, device] : std::vector<std::pair<std::string, Device>>{
           {"Pad(float32[n,4], {0,1,0,1})", Device::cuda},
           {"Pad(float32[n,4], {0,1,0,1}, mode=reflect)", Device::cpu},
           {"Pad(float32[n,4], {0,1,0,-1})", Device::cpu},
           {"ReduceSum(float32[n,4,5], {0,2})", Device::cuda},
           {"RMSNormalization(float32[n,4], weights[4])", Device::cuda},
           {"RMSNormalization(float16[n,4], weights[4])", Device::cuda},
           {"RMSNormalization(float32[n,4], weights[1])", Device::cpu},
       }) {
    const auto lowered = std::make_shared<Graph>(parse_formula(formula));
    gpu_backend().lower(*lowered, {});
    ASSERT_EQ(lowered->nodes.size(), 1) << formula;
    EXPECT_EQ(gpu_backend().device_for(*lowered, lowered->nodes[0]), device) << formula;

    Runner runner(std::make_shared<const Plan>(lowered, &gpu_backend()), {.threads = 1});
    std::vector<StepReport> steps;
    runner.set_input(0, random_inputs(*lowered, 3)[0]);
    runner.set_report(&steps);
    runner.run();
    EXPECT_EQ(steps.at(0).device, device) << formula;
  }
}

}  // namespace
}  // namespace planish::testing
