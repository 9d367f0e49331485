// The descriptors that the module hands to the real cuBLASLt and cuDNN. Without a GPU these still check
// types, sizes and required attributes; choosing an algorithm and running it need one.
#include <gtest/gtest.h>

#include "backends/cuda/lowering.hpp"
#include "backends/cuda/module/routines.hpp"
#include "backends/cuda/module_test.hpp"
#include "backends/cuda/steps/recipe.hpp"
#include "support/formula.hpp"

namespace planish::cuda {
namespace {

class CudaDescriptors : public ModuleTest {
 protected:
  void TearDown() override { EXPECT_EQ(log, Log()) << "a descriptor was not destroyed"; }
};

template <class Call>
std::vector<Call> calls_for(const std::string& formula, const std::string& precision) {
  register_own_operators();
  Graph graph = testing::parse_formula(formula);
  BuildOptions options;
  options.precision = precision;
  lower_graph(graph, {.precision = PrecisionPlan::of(options)});
  std::vector<Call> calls;
  for (const Node& node : graph.nodes) {
    std::vector<const Fact*> inputs;
    for (const ValueId id : node.inputs) inputs.push_back(id != kNoValue ? &graph.fact(id) : nullptr);
    for (const Recipe& recipe : recipes_for({node, inputs, {&graph.fact(node.output()), 1}, 1})) {
      for (const Launch& launch : recipe.launches) {
        if (const auto* call = std::get_if<Call>(std::get_if<LibraryCall>(&launch.work)))
          calls.push_back(*call);
      }
    }
  }
  return calls;
}

template <class Call>
void expect_accepted(const std::vector<std::string>& formulas) {
  for (const std::string& formula : formulas) {
    for (const std::string precision : {"fp32", "tf32", "fp16", "bf16"}) {
      SCOPED_TRACE(formula + " at " + precision);
      const std::vector<Call> calls = calls_for<Call>(formula, precision);
      EXPECT_FALSE(calls.empty());
      for (const Call& call : calls) check_description(call);
    }
  }
}

TEST_F(CudaDescriptors, CublasTakesProducts) {
  expect_accepted<LibraryGemm>({
      "Gelu(MatMul(float32[2,3,20], weights[20,8]) + weights[8] + float32[2,3,8], approximate=tanh)",
      "MatMul(float32[3,5], float32[2,5,1]), MatMul(float32[4,1,3,5], float32[2,5,4])",
      "Relu(MatMul(float32[2,20], weights[20,8])), MatMulInteger(int8[3,8], Cast(weights[8,5], to=3))",
  });
}

/// One of cuDNN 9.28's libraries links the driver's, where 9.19's does not.
bool cudnn_needs_a_missing_driver() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  try {
    check_description(
        calls_for<LibraryConvolution>("Conv(float32[1,2,5,5], weights[4,2,3,3])", "fp32").at(0));
  } catch (const Error& error) {
    return driver == 0 && error.code() == ErrorCode::backend_unavailable;
  }
  return false;
}

TEST_F(CudaDescriptors, CudnnTakesConvolutions) {
  if (cudnn_needs_a_missing_driver()) GTEST_SKIP() << "this cuDNN cannot start without an NVIDIA driver";
  expect_accepted<LibraryConvolution>({
      "Relu(Conv(float32[1,3,224,224], weights[64,3,7,7], weights[64], strides={2,2}, pads={3,3,3,3}))",
      "x = float32[2,8,5,5]; Relu(Conv(x, weights[8,8,3,3], weights[8], pads={1,1,1,1}) + x)",
      "Relu(Conv(float32[2,4,9,8], weights[6,2,3,2], group=2, strides={2,1}, dilations={1,2}, "
      "pads={1,2,1,2}))",
      "Conv(float32[1,3,8,8], weights[4,3,3,3], weights[4], strides={2,2}, pads={0,0,1,1})",
      "Conv(float32[1,1,9], weights[1,1,3]) + Conv(float32[1,2,9], weights[1,2,3], weights[1])",
      "Conv(float32[2,2,4,3,4], weights[3,2,2,2,3], weights[3], pads={0,1,0,1,0,0})",
      "MatMul(Clip(MatMul(float32[2,3,20], weights[20,8]), 0, 6), weights[8,8])",
      "x = float32[1,8,5,5]; w = weights[8,8,3,3]; Gelu(Conv(x, w)), Gelu(Conv(x, w), approximate=tanh)",
  });
}

TEST_F(CudaDescriptors, CudnnTakesAttention) {
  if (cudnn_needs_a_missing_driver()) GTEST_SKIP() << "this cuDNN cannot start without an NVIDIA driver";
  for (const std::string precision : {"fp16", "bf16"}) {
    const std::vector<LibraryAttention> calls = calls_for<LibraryAttention>(
        "x = Transpose(float32[1,20,4,64], perm={0,2,1,3}); MatMul(Softmax(MatMul(x, "
        "Transpose(float32[1,4,30,64], "
        "perm={0,1,3,2})) * 0.125), float32[1,4,30,32])",
        precision);
    ASSERT_EQ(calls.size(), 1);
    check_description(calls[0]);
  }
}

TEST_F(CudaDescriptors, CudnnRefusesAWrongOne) {
  LibraryConvolution call =
      calls_for<LibraryConvolution>("Conv(float32[1,2,5,5], weights[4,2,3,3])", "fp32").at(0);
  ++call.result.sizes[2];
  EXPECT_THROW(check_description(call), Error);
}

}  // namespace
}  // namespace planish::cuda
